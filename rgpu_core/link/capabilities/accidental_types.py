"""Recognizes a capability that is needed only because of a type that the user did not choose."""

from pathlib import Path

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.compile.explanations.buffer_types import explain_narrow_enum
from rgpu_core.compile.explanations.explain import convert_explanations
from rgpu_core.compile.explanations.float_literals import explain_f64_literal
from rgpu_core.compile.explanations.sources import UserSources
from rgpu_core.compile.model import BaseModule
from rgpu_core.link.model import CapabilityUse
from rgpu_core.spirv.constants import decode_scalar
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex


def find_user_sources(base_module: BaseModule) -> UserSources:
    return UserSources(Path(root.path) for root in base_module.source_roots if root.kind == "user")


def explain_accidental_type(use: CapabilityUse, index: ModuleIndex, base_module: BaseModule) -> Diagnostic | None:
    sources, explanation = find_user_sources(base_module), None
    if use.name == "Float64" and use.location and use.external_crate in (None, "core"):
        constants = {
            abs(decode_scalar(bits, declaration))
            for value in index.globals
            if (bits := index.get_constant_bits(value)) is not None
            and (declaration := index.get_value_type(value))[::2] == (Op.TypeFloat, 64)
        }
        explanation = explain_f64_literal(use.location, constants, sources)
    elif use.name == "Int8" and use.chain and (entry_point := use.chain[0].location):
        explanation = explain_narrow_enum(entry_point, sources)
    return convert_explanations([explanation], sources) if explanation else None
