"""The process state that an operation depends on. It is read once, so that all stages see the same values."""

import os
from pathlib import Path

from msgspec import Struct
lazy import platformdirs

# `--locked` and `--offline` set these, so that they also apply to the builds that a `build.rs` starts.
LOCKED_VARIABLE, OFFLINE_VARIABLE = "RGPU_LOCKED", "CARGO_NET_OFFLINE"


class Context(Struct, frozen=True):
    environment: frozendict[str, str]
    cache_directory: Path
    # The rustup toolchain or sysroot that the caller or RGPU_TOOLCHAIN selects.
    toolchain: str | None

    @property
    def is_locked(self) -> bool:
        """Whether a missing or outdated Cargo.lock is an error."""
        return self.environment.get(LOCKED_VARIABLE, "").lower() not in ("", "0", "false")

    @property
    def is_offline(self) -> bool:
        return self.environment.get(OFFLINE_VARIABLE) == "true"


def read_context(toolchain: str | None = None) -> Context:
    environment = frozendict(os.environ)
    if configured_path := environment.get("RGPU_CACHE_DIR"):
        cache_directory = Path(configured_path).expanduser().absolute()
    else:
        cache_directory = platformdirs.user_cache_path("rgpu-tui", appauthor=False)
    return Context(environment, cache_directory, toolchain or environment.get("RGPU_TOOLCHAIN") or None)
