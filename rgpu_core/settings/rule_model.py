"""Build rules for GPU languages other than Rust. The struct fields are the keys of the rule tables."""

import re
from typing import Literal

from msgspec import Struct, field

from rgpu_core.settings.origin import SettingOrigin

BUILT_IN_ORIGIN = SettingOrigin("default", "the built-in rule")
# A doubled brace is an escape, and leaves the group unmatched.
PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")

# conda platform names, by `sys.platform` and CPU architecture.
PLATFORMS = {
    ("linux", "x86_64"): "linux-64",
    ("linux", "aarch64"): "linux-aarch64",
    ("linux", "ppc64le"): "linux-ppc64le",
    ("darwin", "x86_64"): "osx-64",
    ("darwin", "arm64"): "osx-arm64",
    ("win32", "amd64"): "win-64",
    ("win32", "arm64"): "win-arm64",
}


class RuleTool(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # The default version or, with `>=`, the minimum version.
    version: str
    registry: Literal["conda-forge", "pypi"] = field(name="from", default="conda-forge")
    # The package directory that contains the executables.
    bin: str = "bin"
    # The platforms that require the tool. Empty means all.
    platforms: tuple[str, ...] = ()
    # The version from the project's `tools` table.
    pin: str | None = None

    @property
    def min_version(self) -> str | None:
        return self.version[2:].strip() if self.version.startswith(">=") else None


class Rule(Struct, frozen=True, kw_only=True, rename="kebab"):
    name: str
    extensions: tuple[str, ...] = ()
    # Extensions that identify only the language, and must follow one of `extensions`, as in `blur.comp.glsl`.
    outer_extensions: tuple[str, ...] = ()
    # A regular expression. An imported source file that does not match it is not compiled separately.
    entry_mark: str | None = None
    command: tuple[str, ...] = ()
    # "spirv", or the file extension of an output that is not linked.
    output: str = ""
    # Glob patterns for additional input files. Without these or a depfile, the command runs in every build.
    inputs: tuple[str, ...] | None = None
    implies: tuple[str, ...] = ()
    # The supported platforms. Empty means all.
    platforms: tuple[str, ...] = ()
    tools: dict[str, RuleTool] = {}
    origin: SettingOrigin = BUILT_IN_ORIGIN

    @property
    def has_known_inputs(self) -> bool:
        return not self.command or self.inputs is not None or self.has_placeholder("depfile")

    def has_placeholder(self, name: str) -> bool:
        return any(name in PLACEHOLDER.findall(argument) for argument in self.command)
