"""Detects the entry points in the source of a crate."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from rgpu_core.base.diagnostics import Location
from rgpu_core.workspace.attributes import (
    OPAQUE,
    CfgConditions,
    MetaItem,
    RustAttribute,
    collect_cfg_conditions,
    evaluate_cfg,
    is_satisfiable,
)
from rgpu_core.workspace.items import FunctionItem, MacroItem, expand_call, extract_token_items, parse_macro_body
from rgpu_core.workspace.model import SourceBinding, SourceEntryPoint
from rgpu_core.workspace.module_tree import ModuleScope, RustSourceCache
from rgpu_core.workspace.tokens import iter_tokens

STAGES = {
    *("vertex", "tessellation_control", "tessellation_evaluation", "geometry", "fragment", "compute"),
    *("task_nv", "mesh_nv", "task_ext", "mesh_ext"),
    *("ray_generation", "intersection", "any_hit", "closest_hit", "miss", "callable"),
}
UNKNOWN_STAGE = "unknown"
# The total size of the macro bodies expanded per crate. Further calls are listed under the macro's name.
MAX_EXPANDED_CHARACTERS = 2_000_000
_INERT_ATTRIBUTES = (
    *("allow", "warn", "deny", "forbid", "expect", "cfg", "doc", "inline", "cold", "must_use", "deprecated"),
    *("rustfmt::skip", "rgpu::capability", "rgpu::polyfill"),
)


class EntryPointMacros(Struct):
    """The macros, other than `spirv`, that can generate entry points in a crate or in its dependents."""

    spirv_aliases: set[str] = set()
    macro_rules: dict[str, MacroItem] = {}
    # The proc macros of a crate that contains an entry point template, mapped to the template's stage.
    proc_macros: dict[str, str] = {}

    @property
    def names(self) -> list[str]:
        return [*self.spirv_aliases, *self.macro_rules, *self.proc_macros]

    def is_spirv(self, attribute: RustAttribute) -> bool:
        return (name := attribute.meta.last_segment) == "spirv" or name in self.spirv_aliases

    def is_inert(self, attribute: RustAttribute) -> bool:
        return self.is_spirv(attribute) or attribute.meta.name in _INERT_ATTRIBUTES


class EntryPointCandidate(Struct, frozen=True):
    entry_point: SourceEntryPoint
    conditions: CfgConditions


def collect_macros(scopes: Sequence[ModuleScope], sources: RustSourceCache, *, is_proc_macro: bool) -> EntryPointMacros:
    macros = EntryPointMacros()
    for scope in scopes:
        macros.spirv_aliases.update(scope.items.spirv_aliases)
        macros.macro_rules |= {macro.name: macro for macro in scope.items.macro_definitions if _find_stage(macro.body)}
    if is_proc_macro:
        texts = (sources.read_source(scope.file).decode(errors="replace") for scope in scopes)
        if stage := next(filter(None, map(_find_stage, texts)), None):
            for function in (function for scope in scopes for function in scope.items.functions):
                if {attribute.meta.name for attribute in function.attributes} & {"proc_macro", "proc_macro_attribute"}:
                    macros.proc_macros[function.name] = stage
    return macros


def find_entry_points(scopes: Sequence[ModuleScope], macros: EntryPointMacros) -> list[EntryPointCandidate]:
    """Return the entry points that are compiled for SPIR-V under at least one feature selection."""
    candidates: list[EntryPointCandidate] = []
    expanded_size = 0
    for scope in scopes:
        for function in scope.items.functions:
            candidates += _analyze_function(function, scope, macros)
        for call in scope.items.macro_calls:
            definition = macros.macro_rules.get(call.name)
            if definition and (expanded_size := expanded_size + len(definition.body)) <= MAX_EXPANDED_CHARACTERS:
                conditions = scope.conditions + collect_cfg_conditions(call.attributes)
                items = extract_token_items(expand_call(definition, call), call.line)
                expansion = ModuleScope(items, scope.file, scope.module_path, conditions)
                candidates += _analyze_expansion(expansion, call, macros)
            elif definition:
                candidates.append(_create_uncertain_candidate(call, UNKNOWN_STAGE, scope))
            elif (stage := macros.proc_macros.get(call.name)) in STAGES:
                candidates.append(_create_uncertain_candidate(call, stage, scope))
    candidates = candidates or [candidate for scope in scopes for candidate in _find_private_templates(scope)]
    return [candidate for candidate in candidates if is_satisfiable(candidate.conditions, "spirv")]


def _find_stage(template: str) -> str | None:
    """Return the stage of the first `spirv(stage` in `template`, or UNKNOWN_STAGE for `$stage` or `#stage`."""
    if "spirv" not in template:
        return None
    tokens = list(iter_tokens(template))
    for name, bracket, stage in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if name.is_identifier("spirv") and bracket.kind == "(":
            if stage.text in STAGES:
                return stage.text
            if stage.text.startswith(("$", "#")):
                return UNKNOWN_STAGE
    return None


def _analyze_expansion(scope: ModuleScope, call: MacroItem, macros: EntryPointMacros) -> Iterator[EntryPointCandidate]:
    for function in scope.items.functions:
        # If the function name is an unbound metavariable, use the name of the macro.
        name = f"{call.name}!" if function.name.startswith("$") else function.name
        yield from _analyze_function(FunctionItem(name, function.attributes, call.line), scope, macros)
    for module in scope.items.modules:
        if module.body:
            conditions = scope.conditions + collect_cfg_conditions(module.attributes)
            child = ModuleScope(module.body, scope.file, (*scope.module_path, module.name), conditions)
            yield from _analyze_expansion(child, call, macros)


def _find_private_templates(scope: ModuleScope) -> Iterator[EntryPointCandidate]:
    """Assume that a template without `#[macro_export]` is called in this crate, possibly by another macro."""
    for macro in scope.items.macro_definitions:
        is_exported = any(attribute.meta.name == "macro_export" for attribute in macro.attributes)
        if not is_exported and (stage := _find_stage(macro.body)) and parse_macro_body(macro):
            yield _create_uncertain_candidate(macro, stage, scope)


def _create_uncertain_candidate(item: FunctionItem | MacroItem, stage: str, scope: ModuleScope) -> EntryPointCandidate:
    name = "::".join((*scope.module_path, f"{item.name}!" if isinstance(item, MacroItem) else item.name))
    entry_point = SourceEntryPoint(name=name, stage=stage, location=Location(str(scope.file), item.line), certain=False)
    return EntryPointCandidate(entry_point, (*scope.conditions, *collect_cfg_conditions(item.attributes), OPAQUE))


def _analyze_function(
    function: FunctionItem, scope: ModuleScope, macros: EntryPointMacros
) -> Iterator[EntryPointCandidate]:
    attributes = [attribute for attribute in function.attributes if is_satisfiable(attribute.conditions, "spirv")]
    stages = [
        (argument, MetaItem("all", arguments=attribute.conditions))
        for attribute in attributes
        if macros.is_spirv(attribute)
        for argument in attribute.meta.arguments or ()
        if argument.name in STAGES
    ]
    if not stages:
        if inferred_stage := _infer_stage(function, attributes, macros):
            yield _create_uncertain_candidate(function, inferred_stage, scope)
        return
    # Complementary `cfg_attr` attributes can declare several stages, of which only one is active.
    stage_condition = MetaItem("any", arguments=tuple(condition for _, condition in stages))
    conditions = (*scope.conditions, *collect_cfg_conditions(function.attributes), stage_condition)
    stage, _ = stages[0]
    explicit_name = (stage.find_argument("entry_point_name") or OPAQUE).value
    is_unconditional = all(evaluate_cfg(condition, "spirv") for condition in conditions)
    # The active one of several stages determines the name.
    names = {other.find_argument("entry_point_name") for other, _ in stages}
    is_literal = all(map(macros.is_inert, attributes)) and OPAQUE not in (stage.arguments or ()) and len(names) == 1
    entry_point = SourceEntryPoint(
        name=explicit_name if isinstance(explicit_name, str) else "::".join((*scope.module_path, function.name)),
        stage=stage.name,
        location=Location(str(scope.file), function.line),
        workgroup_size=_parse_workgroup_size(stage) if all(other == stage for other, _ in stages) else None,
        bindings=tuple(_extract_bindings(function, macros)),
        certain=is_unconditional and is_literal,
        conditions=conditions if is_literal else None,
        omission_cause=_describe_omission_cause(function, scope),
    )
    yield EntryPointCandidate(entry_point, conditions)


def _describe_omission_cause(function: FunctionItem, scope: ModuleScope) -> str | None:
    if function.is_generic:
        return "a generic function is compiled only for its callers. Call it from an entry point without generics"
    if scope.private_modules or not function.is_public:
        declarations = [f"`pub mod {name}`" for name in scope.private_modules]
        declarations += [f"`pub fn {function.name}`"] * (not function.is_public)
        return f"it is not visible outside the crate. Write {' and '.join(declarations)}"
    if any(attribute.meta.name == "inline" for attribute in function.attributes):
        return "an `#[inline]` function is compiled only for its callers. Remove the attribute"
    return None


def _infer_stage(function: FunctionItem, attributes: Sequence[RustAttribute], macros: EntryPointMacros) -> str | None:
    """Return the stage if an attribute other than `spirv` may turn `function` into an entry point."""
    has_interface = any(macros.is_spirv(attribute) for _, group in function.parameters for attribute in group)
    for attribute in attributes:
        template_stage = macros.proc_macros.get(attribute.meta.last_segment)
        stage = next((argument.name for argument in attribute.meta.arguments or () if argument.name in STAGES), None)
        if stage and (template_stage or has_interface):
            return stage
        if template_stage in STAGES:
            return template_stage
    return UNKNOWN_STAGE if has_interface and not all(map(macros.is_inert, attributes)) else None


def _parse_workgroup_size(stage: MetaItem) -> tuple[int, int, int] | None:
    arguments = (stage.find_argument("threads") or OPAQUE).arguments or ()
    sizes = [argument.value for argument in arguments if isinstance(argument.value, int)]
    x, y, z, *_ = (*sizes, 1, 1, 1)
    return (x, y, z) if sizes and len(sizes) == len(arguments) else None


def _extract_bindings(function: FunctionItem, macros: EntryPointMacros) -> Iterator[SourceBinding]:
    for name, attributes in function.parameters:
        if is_satisfiable(collect_cfg_conditions(attributes), "spirv"):
            metas = (attribute.meta for attribute in attributes if macros.is_spirv(attribute))
            values = {argument.name: argument.value for meta in metas for argument in meta.arguments or ()}
            descriptor_set, binding = values.get("descriptor_set"), values.get("binding")
            if isinstance(descriptor_set, int) and isinstance(binding, int):
                yield SourceBinding(name, descriptor_set, binding)
