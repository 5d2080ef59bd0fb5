"""Finds code that depends on a capability, an extension or the target.

The search is textual, so that it covers macros, and conservative: a false positive costs a compile, and a false
negative produces a wrong module.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rgpu_core.base.diagnostics import Location
from rgpu_core.base.files import MIB
from rgpu_core.compile.model import ANY_FEATURE, TARGET_SETTING, CfgUsage

_MAX_SOURCE_BYTES = 64 * MIB
_TARGET_NAME = re.compile(r"vulkan|spv1|opengl|webgpu|naga-wgsl")
_CFG_KEY = re.compile(rb"target_(feature|env)\b")
_CFG_VALUE = re.compile(rb"""\s*=\s*(?:r\#*)?(\\?["'])([\w:.+-]*)\1""")
# What follows the key in `#[target_feature(enable …)]`, in a `check-cfg` declaration and in `#![feature(…)]`.
_NON_PREDICATE_SUFFIX = re.compile(rb"\s*\(\s*enable|\s*,\s*values|\)\]")
_SCRIPT_VARIABLE = re.compile(rb'CARGO_CFG_(TARGET_FEATURE|TARGET_ENV|TARGET_(?![A-Z])|(?![A-Z]))|"TARGET"')
_LITERAL_READ = re.compile(rb"""\b(?:var|var_os)\s*\(\s*"(\w+)"\s*,?\s*\)""")
# A variable with a computed name, all variables, or a child process that inherits them.
_UNKNOWN_READ = re.compile(
    rb"""(?<![\w.])(?:var|var_os)\s*\((?!\s*"\w+"\s*,?\s*\))|\benv\s*::\s*var(?:_os)?\b(?!\s*[(;])"""
    rb"""|(?<![\w.])vars(?:_os)?\s*\(|\bCommand\s*::\s*new\s*\((?!\s*"(?:git|rgpu-tui)")"""
)
# A proc macro runs in rustc's process, whose arguments have the target and the features.
_ARGUMENT_READ = re.compile(rb"\benv\s*::\s*args(?:_os)?\b")
_FILE_READ = re.compile(rb"\bfs\s*::\s*read\b|\b(?:read_to_string|read_dir|File\s*::\s*open)\s*\(")
_FILE_DECLARATION = re.compile(rb"\binclude(?:_bytes|_str)?\s*!|\btracked(?:_path)?\s*::")
# cargo sets these for a build script.
_SCRIPT_ENVIRONMENT = re.compile(
    r"TARGET|HOST|PROFILE|OPT_LEVEL|DEBUG|NUM_JOBS|CARGO|CARGO_ENCODED_\w+|RUSTC\w*|DEP_\w+"
)
_TARGET_TABLE = re.compile(rb"""target\s*\.\s*["']?spirv-unknown-""")
_ASM_DECLARATION = re.compile(rb'Op(?:Capability|Extension)\s+\\?"?(\w+)')


type CodeKind = Literal["library", "build script", "proc macro"]


class CfgScan(Struct, frozen=True):
    cfg_usages: tuple[CfgUsage, ...] = ()
    # The capabilities and extensions that `asm!` declares.
    asm_features: frozenset[str] = frozenset()


def merge_scans(scans: Iterable[CfgScan]) -> CfgScan:
    """Keep the first usage of each setting."""
    first_usages: dict[str, CfgUsage] = {}
    asm_features: set[str] = set()
    for scan in scans:
        asm_features |= scan.asm_features
        for usage in scan.cfg_usages:
            first_usages.setdefault(usage.setting, usage)
    return CfgScan(tuple(first_usages.values()), frozenset(asm_features))


def scan_files(files: Iterable[str], crate: str, kind: CodeKind = "library") -> CfgScan:
    """Scan sources and manifests. `kind` is "build script" only for the build script of a GPU crate."""
    return merge_scans(_scan_file(file, crate, kind) for file in files)


def find_variable_names(files: Iterable[str]) -> tuple[str, ...]:
    """Return the user's environment variables that the host code in `files` reads by a literal name."""
    names = {match[1].decode() for file in files for match in _LITERAL_READ.finditer(_read_source(Path(file)))}
    return tuple(sorted(name for name in names if not _SCRIPT_ENVIRONMENT.fullmatch(name)))


def has_undeclared_file_reads(files: Iterable[str]) -> bool:
    """Return whether the proc macro in `files` reads a file, and has no code that would tell rustc about it."""
    text = b"\n".join(_read_source(Path(file)) for file in files if file.endswith(".rs"))
    code = re.sub(rb"(?m)^\s*//.*", b"", text)
    return bool(_FILE_READ.search(code)) and not _FILE_DECLARATION.search(code)


def classify_predicate(key: str, value: str) -> str | None:
    """Return the setting that `target_KEY = "VALUE"` tests, or None for a value of a CPU."""
    if key == "env":
        return TARGET_SETTING if _TARGET_NAME.match(value) else None
    # CPU features are lowercase.
    return value if value[:1].isupper() or value.startswith("ext:") else None


def _read_source(path: Path) -> bytes:
    """A file that was deleted is empty. Its fingerprint invalidates the result."""
    try:
        return path.read_bytes() if path.is_file() and path.stat().st_size <= _MAX_SOURCE_BYTES else b""
    except FileNotFoundError:
        return b""


def _scan_file(file: str, crate: str, kind: CodeKind) -> CfgScan:
    path = Path(file)
    text = _read_source(path)
    matches = list(_find_cfg_predicates(text))
    if path.name == "Cargo.toml":
        matches += ((TARGET_SETTING, match.start()) for match in _TARGET_TABLE.finditer(text))
    elif kind == "build script":
        matches += _find_variable_reads(text)
    if kind != "library":
        reads = (_UNKNOWN_READ if kind == "build script" else _ARGUMENT_READ).finditer(text)
        matches += ((setting, read.start()) for read in reads for setting in (ANY_FEATURE, TARGET_SETTING))
    comment_prefix = b"#" if path.name == "Cargo.toml" else b"//"

    def is_code(offset: int) -> bool:
        return not text[text.rfind(b"\n", 0, offset) + 1 : offset].lstrip().startswith(comment_prefix)

    first_lines: dict[str, int] = {}
    for setting, offset in matches:
        if setting not in first_lines and is_code(offset):
            first_lines[setting] = text.count(b"\n", 0, offset) + 1
    return CfgScan(
        tuple(CfgUsage(setting, crate, Location(file, line)) for setting, line in first_lines.items()),
        frozenset(match[1].decode() for match in _ASM_DECLARATION.finditer(text) if is_code(match.start())),
    )


def _find_cfg_predicates(text: bytes) -> Iterator[tuple[str, int]]:
    """Yield the setting and the offset of each `target_feature` or `target_env` predicate."""
    for key in _CFG_KEY.finditer(text):
        previous_byte = text[key.start() - 1 : key.start()]
        if previous_byte.isalnum() or previous_byte == b"_" or _NON_PREDICATE_SUFFIX.match(text, key.end()):
            continue
        if (value := _CFG_VALUE.match(text, key.end())) is None:
            # A macro supplies the value.
            yield TARGET_SETTING if key[1] == b"env" else ANY_FEATURE, key.start()
        elif setting := classify_predicate(key[1].decode(), value[2].decode()):
            yield setting, key.start()


def _find_variable_reads(text: bytes) -> Iterator[tuple[str, int]]:
    """Yield the setting and the offset of each target variable that a build script names."""
    for match in _SCRIPT_VARIABLE.finditer(text):
        if match[1] not in (None, b"TARGET_ENV"):
            yield ANY_FEATURE, match.start()
        if match[1] != b"TARGET_FEATURE":
            yield TARGET_SETTING, match.start()
