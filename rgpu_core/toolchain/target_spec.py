"""The target specification for rustc. The backend aborts unless it equals the backend's built-in specification."""

import msgspec

from rgpu_core.base.context import Context
from rgpu_core.base.errors import InputError
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.toolchain.model import Compiler

_MIN_MINOR_FOR_JSON_SPEC = 76
_MIN_MINOR_FOR_UNSTABLE_FLAG = 94
_MAX_MINOR = 1000

_COMMON_KEYS: dict[str, object] = {
    "arch": "spirv",
    "crt-objects-fallback": "false",
    "crt-static-allows-dylibs": True,
    "dll-prefix": "",
    "dll-suffix": ".spv.json",
    "dynamic-linking": True,
    "emit-debug-gdb-scripts": False,
    "linker-flavor": "unix",
    "linker-is-gnu": False,
    "main-needs-argc-argv": False,
    "metadata": {"description": None, "host_tools": None, "std": None, "tier": None},
    "panic-strategy": "abort",
    "simd-types-indirect": False,
}
# The key, its value, and the rustc minor versions that require it.
_VERSIONED_KEYS = (
    ("os", "unknown", range(85)),
    ("crt-static-respected", True, range(85, _MAX_MINOR)),
    ("target-pointer-width", "32", range(93)),
    ("target-pointer-width", 32, range(93, _MAX_MINOR)),
    ("allows-weak-linkage", False, range(97)),
)


def get_target_triple(env: str) -> str:
    """The triple is also the name of the target's subdirectory in cargo's target directory."""
    return f"spirv-unknown-{env}"


def build_target_spec(env: str, rustc_minor: int, data_layout: str) -> dict[str, object]:
    extra_keys = {key: value for key, value, minors in _VERSIONED_KEYS if rustc_minor in minors}
    return {**_COMMON_KEYS, **extra_keys, "data-layout": data_layout, "env": env, "llvm-target": get_target_triple(env)}


def prepare_target_arguments(compiler: Compiler, env: str, context: Context) -> tuple[str, ...]:
    """Return cargo's arguments for an `env` such as `vulkan1.2`. All workspaces share the specification file."""
    release, minor = compiler.release, compiler.toolchain.minor
    if release.is_known and env not in release.target_envs:
        hint = f"supported targets: {', '.join(release.target_envs)}"
        raise InputError(f"rust-gpu {release.version} has no target {env}", hint=hint)
    if minor < _MIN_MINOR_FOR_JSON_SPEC:
        return ("--target", get_target_triple(env))
    content = msgspec.json.encode(build_target_spec(env, minor, release.data_layout), order="sorted")
    # The backend parses the target from the file name.
    entry = CacheStore(context).get_entry(CacheKind.TARGET_SPECS, content) / f"{get_target_triple(env)}.json"
    entry.write_blob(content)
    unstable_flags = ("-Zjson-target-spec",) if minor >= _MIN_MINOR_FOR_UNSTABLE_FLAG else ()
    return (*unstable_flags, "--target", str(entry.path))
