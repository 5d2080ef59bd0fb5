"""Target environments and the parser for their names."""

import re
from typing import Literal

from msgspec import Struct

from rgpu_core.base.errors import InputError, suggest_name

type Version = tuple[int, int]
type TargetFamily = Literal["vulkan", "spv", "opengl", "naga", "custom"]
CUSTOM_PREFIX = "custom:"


class Target(Struct, frozen=True, order=True):
    name: str
    family: TargetFamily
    # (0, 0) for a custom target, whose version is known only to the compiler.
    spirv_version: Version
    # The `--target-env` value for spirv-val and spirv-opt. Empty for a custom target.
    validator_env: str
    vulkan_version: Version | None = None

    @property
    def env(self) -> str:
        """The suffix after `spirv-unknown-` in the rustc target name."""
        return self.name.removeprefix(CUSTOM_PREFIX)

    @property
    def memory_model(self) -> Literal["Simple", "GLSL450", "Vulkan"]:
        """The memory model that rust-gpu declares for this target."""
        if self.family == "spv":
            return "Simple"
        return "GLSL450" if self.family == "opengl" else "Vulkan"

    def __str__(self) -> str:
        return self.name


def _create_vulkan_target(minor: int, spirv_minor: int) -> Target:
    return Target(f"vulkan1.{minor}", "vulkan", (1, spirv_minor), f"vulkan1.{minor}", (1, minor))


VULKAN_1_0 = _create_vulkan_target(0, 0)
VULKAN_1_1 = _create_vulkan_target(1, 3)
VULKAN_1_1_SPV_1_4 = Target("vulkan1.1-spv1.4", "vulkan", (1, 4), "vulkan1.1spv1.4", (1, 1))
VULKAN_1_2 = _create_vulkan_target(2, 5)
VULKAN_1_3 = _create_vulkan_target(3, 6)
VULKAN_1_4 = _create_vulkan_target(4, 6)
VULKAN_TARGETS = (VULKAN_1_0, VULKAN_1_1, VULKAN_1_1_SPV_1_4, VULKAN_1_2, VULKAN_1_3, VULKAN_1_4)

SPV_TARGETS = tuple(Target(f"spv1.{minor}", "spv", (1, minor), f"spv1.{minor}") for minor in range(7))
SPV_1_0, SPV_1_1, SPV_1_2, SPV_1_3, SPV_1_4, SPV_1_5, SPV_1_6 = SPV_TARGETS

OPENGL_TARGETS = tuple(Target(f"opengl4.{minor}", "opengl", (1, 0), f"opengl4.{minor}") for minor in (0, 1, 2, 3, 5))
OPENGL_4_0, OPENGL_4_1, OPENGL_4_2, OPENGL_4_3, OPENGL_4_5 = OPENGL_TARGETS

# rust-gpu compiles this target as Vulkan 1.3, then translates the result.
NAGA_WGSL = Target("naga-wgsl", "naga", (1, 6), "vulkan1.3", (1, 3))

DEFAULT_TARGET = VULKAN_1_2
TARGETS = frozendict({target.name: target for target in (*VULKAN_TARGETS, *SPV_TARGETS, *OPENGL_TARGETS, NAGA_WGSL)})


def create_custom_target(env: str) -> Target:
    """Create a target whose name is passed to the compiler unchanged."""
    env = env.removeprefix("spirv-unknown-")
    # The name becomes part of file and directory names.
    if not re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", env) or len(env) > 64:
        raise InputError(f"invalid target name `{env}`", hint="use up to 64 letters and digits, with `.`, `-` or `_`")
    return Target(CUSTOM_PREFIX + env, "custom", (0, 0), "")


def _normalize_name(text: str) -> str:
    return re.sub(r"[\s._-]", "", text.casefold()).removeprefix("spirvunknown").replace("spirv", "spv")


# Only rust-gpu 0.9.0 has `webgpu0`, and no current validator supports it.
_WEBGPU_0 = create_custom_target("webgpu0")
_TARGET_LOOKUP = {_normalize_name(target.env): target for target in (*TARGETS.values(), _WEBGPU_0)}


def parse_target(text: str) -> Target:
    """Parse a case-insensitive target name, with or without the `spirv-unknown-` prefix."""
    text = text.strip()
    if text.casefold().startswith(CUSTOM_PREFIX):
        return create_custom_target(text[len(CUSTOM_PREFIX) :].strip())
    if target := _TARGET_LOOKUP.get(_normalize_name(text)):
        return target
    suggestion = suggest_name(text.removeprefix("spirv-unknown-"), TARGETS)
    raise InputError(f"unknown target `{text}`", hint=suggestion or f"use one of {', '.join(TARGETS)}, or custom:NAME")
