"""An instruction's requirement for a capability, an extension or a SPIR-V version."""

from typing import Literal

from msgspec import Struct

from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.targets import Version

# required: the validator rejects the module without it.
# unchecked: the specification requires it, but the validator does not check it and compilers omit it.
# possible: it cannot be proven unused, so it is kept if it was requested.
type RequirementLevel = Literal["required", "unchecked", "possible"]


class Requirement(Struct, frozen=True):
    instruction: Instruction
    # For messages, such as "a 64-bit integer" or "BuiltIn SubgroupSize".
    cause: str
    # Alternatives: any of them satisfies the requirement.
    capabilities: tuple[str, ...] = ()
    level: RequirementLevel = "required"
    # Alternatives. An extension is also required below `version`, or always if `version` is None.
    extensions: tuple[str, ...] = ()
    version: Version | None = (1, 0)
    last_version: Version | None = None
