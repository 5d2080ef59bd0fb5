"""The results of a link."""

from typing import Literal

from msgspec import Struct

from rgpu_core.base.diagnostics import Location
from rgpu_core.spirv.targets import Target


class CallFrame(Struct, frozen=True):
    """A function in a call chain, and the location of the next call or of the instruction."""

    function: str
    location: Location | None = None


class CapabilityUse(Struct, frozen=True, kw_only=True):
    """The reason why an entry point requires a capability or an extension."""

    kind: Literal["capability", "extension"] = "capability"
    name: str
    entry_point: str
    # For example, "OpIMul on a 64-bit integer".
    cause: str
    # The innermost location in user code or, if there is none, the innermost location.
    location: Location | None = None
    source_text: str = ""
    # From the entry point to the instruction.
    chain: tuple[CallFrame, ...] = ()
    # The crate that contains the instruction, such as "core". None for user code.
    external_crate: str | None = None


class LinkedEntryPoint(Struct, frozen=True):
    name: str
    # The SPIR-V name, such as "GLCompute". Entry points with different execution models may have the same name.
    execution_model: str
    # The name in `LinkedModule.wgsl`.
    wgsl_name: str | None = None


class LinkedModule(Struct, frozen=True, kw_only=True):
    data: bytes
    target: Target
    entry_points: tuple[LinkedEntryPoint, ...]
    optimized: bool
    validated: bool
    # Messages about implicit changes, such as a repair or an added capability.
    notes: tuple[str, ...] = ()
    # The translation of `data`, for the naga-wgsl target.
    wgsl: str | None = None
    # Digest of the pruned module and the configuration. None if the module must not be reused.
    cache_key: str | None = None
