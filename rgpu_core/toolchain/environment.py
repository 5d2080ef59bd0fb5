"""The environment of cargo and rustc child processes: the user's, without the settings for CPU builds."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.base.job import Job
from rgpu_core.toolchain.model import Toolchain

# Set by the user or by CI.
_CPU_BUILD_VARIABLES = re.compile(
    r"RUSTC|RUSTC_(WORKSPACE_)?WRAPPER|RUSTC_BOOTSTRAP|RUSTDOC|RUST(DOC)?FLAGS|RUSTUP_TOOLCHAIN|CLIPPY_ARGS"
    r"|CARGO_(TARGET_DIR|INCREMENTAL|ENCODED_RUST(DOC)?FLAGS|TARGET_\w+_RUSTFLAGS|BUILD_(?!JOBS$)\w+)"
    r"|CARGO_(PROFILE|UNSTABLE|TERM)_\w+"
)
# Set by a parent cargo that runs a build script. Child processes do not inherit its jobserver descriptors.
_PARENT_CARGO_VARIABLES = re.compile(
    r"CARGO|CARGO_(CFG|FEATURE|PKG|MANIFEST)_\w+|CARGO_(MAKEFLAGS|PRIMARY_PACKAGE|CRATE_NAME|BIN_NAME)|DEP_\w+"
    r"|OUT_DIR|RUSTC_LINKER|RUSTUP_TOOLCHAIN_SOURCE|RUST_RECURSION_COUNT|MAKEFLAGS|MFLAGS"
)
# rustc's default stack overflows on large shaders.
_STACK_BYTES = 32 << 20

# Makes cargo 1.84 and later prefer dependency versions whose `rust-version` the compiler satisfies.
MSRV_RESOLVER_ENVIRONMENT = {"CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "fallback"}


def build_cargo_environment(
    toolchain: Toolchain, context: Context, rustflags: Sequence[str] = (), target_dir: Path | None = None
) -> dict[str, str]:
    """Return the complete environment for the cargo or rustc of `toolchain`.

    A variable overrides the corresponding key of `.cargo/config.toml` even when it is empty, so those keys are
    disabled too. The exception is `build.target`, so callers must pass `--target`.
    """
    env = {
        name: value
        for name, value in context.environment.items()
        if not (_CPU_BUILD_VARIABLES.fullmatch(name) or _PARENT_CARGO_VARIABLES.fullmatch(name))
    }
    env.setdefault("RUST_MIN_STACK", str(_STACK_BYTES))
    env |= {
        "PATH": os.pathsep.join([str(toolchain.rustc.parent), *os.get_exec_path(env)]),
        "RUSTC": str(toolchain.rustc),
        "RUSTC_WRAPPER": "",
        "RUSTC_WORKSPACE_WRAPPER": "",
        "CARGO_ENCODED_RUSTFLAGS": "\x1f".join(rustflags),
        "CARGO_INCREMENTAL": "0",
        "CARGO_TERM_COLOR": "never",
        "CARGO_TERM_QUIET": "false",
        "CARGO_TERM_VERBOSE": "false",
        "CARGO_TERM_PROGRESS_WHEN": "never",
    }
    if target_dir is not None:
        env["CARGO_TARGET_DIR"] = str(target_dir)
        # `build.build-dir` is a template, and has no escape for a brace.
        if not re.search(r"[{}]", str(target_dir)):
            env["CARGO_BUILD_BUILD_DIR"] = str(target_dir)
    # dyld can refuse to load a stripped procedural macro (rust-lang/rust#157750).
    if toolchain.host.endswith("-apple-darwin"):
        env |= {f"CARGO_PROFILE_{profile}_BUILD_OVERRIDE_STRIP": "none" for profile in ("RELEASE", "DEV")}
    if not toolchain.is_nightly:
        env["RUSTC_BOOTSTRAP"] = "1"
    return env


def describe_ignored_variables(context: Context) -> str | None:
    """List the variables that `build_cargo_environment` removes and that would have affected a build."""
    names = sorted(
        name
        for name, value in context.environment.items()
        if value and _CPU_BUILD_VARIABLES.fullmatch(name) and not name.startswith(("CARGO_TERM_", "CARGO_TARGET_DIR"))
    )
    return f"ignored for GPU code: {', '.join(names)}" if names else None


def log_ignored_variables(job: Job) -> None:
    if description := describe_ignored_variables(job.context):
        job.log(description)
