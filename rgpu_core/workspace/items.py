"""Extracts functions, modules and macros from Rust source, with an approximate `macro_rules!` expansion."""

import functools
from collections.abc import Sequence

from msgspec import Struct
lazy import tree_sitter_rust
lazy from tree_sitter import Language, Node, Parser

from rgpu_core.base.errors import InputError
from rgpu_core.workspace.attributes import OPAQUE, MetaItem, RustAttribute, collect_cfg_conditions, parse_attribute
from rgpu_core.workspace.tokens import MAX_NESTING, RustToken, parse_token_trees

type RustAttributes = tuple[RustAttribute, ...]

# Applied to the items in a macro call, since the macro may discard them.
_UNKNOWN_CFG = RustAttribute(MetaItem("cfg", arguments=(OPAQUE,)))
type _Bindings = dict[str, RustToken]

_SINGLE_TOKEN_FRAGMENTS = ("ident", "literal", "tt", "block")


class FunctionItem(Struct, frozen=True):
    name: str
    attributes: RustAttributes
    line: int
    # Only the parameters that have attributes.
    parameters: tuple[tuple[str, RustAttributes], ...] = ()
    abi: str = ""
    is_public: bool = True
    is_generic: bool = False


class ModuleItem(Struct, frozen=True):
    name: str
    attributes: RustAttributes
    # None for `mod name;`.
    body: RustItems | None
    is_public: bool = True


class MacroItem(Struct, frozen=True):
    """A macro definition or call. `body` is the source text from its opening bracket."""

    name: str
    attributes: RustAttributes
    line: int
    body: str


class RustItems(Struct):
    # From `#![cfg(…)]`.
    conditions: list[MetaItem] = []
    modules: list[ModuleItem] = []
    # Only the functions that have attributes or an ABI.
    functions: list[FunctionItem] = []
    macro_definitions: list[MacroItem] = []
    macro_calls: list[MacroItem] = []
    # The names in `use …::spirv as name`.
    spirv_aliases: list[str] = []


def parse_rust(source: bytes) -> Node:
    return Parser(_load_language()).parse(source).root_node


def get_text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def get_field_text(node: Node, field: str) -> str:
    return get_text(node.child_by_field_name(field))


def get_child(node: Node | None, index: int) -> Node | None:
    """Return the first (`index` 0) or last (`index` -1) named child, or None if there are no children."""
    children = node.named_children if node else []
    return children[index] if children else None


def get_line(node: Node) -> int:
    return node.start_point[0] + 1


def extract_items(parent: Node, depth: int = 0) -> RustItems:
    if depth > MAX_NESTING:
        raise InputError(f"modules are nested more than {MAX_NESTING} deep")
    items = RustItems()
    attributes: list[RustAttribute] = []
    for node in parent.named_children:
        kind = node.type
        if kind == "attribute_item":
            attributes += parse_attribute_text(get_text(node))
        elif kind == "inner_attribute_item":
            items.conditions += collect_cfg_conditions(parse_attribute_text(get_text(node)))
        elif not kind.endswith("_comment"):
            _add_item(items, node, tuple(attributes), depth)
            attributes = []
    return items


def extract_token_items(tokens: Sequence[RustToken], line: int) -> RustItems:
    """Return the items in `tokens`, assuming that the macro called at `line` emits them unchanged."""
    items = RustItems()
    _add_token_items(items, tokens, line, (_UNKNOWN_CFG,))
    return items


@functools.cache
def _load_language() -> Language:
    return Language(tree_sitter_rust.language())


@functools.lru_cache(maxsize=4096)
def parse_attribute_text(text: str) -> RustAttributes:
    try:
        return parse_attribute(parse_token_trees(text)[-1].children)
    except InputError:
        # The file may be incomplete. The compiler reports syntax errors.
        return ()


def _add_item(items: RustItems, node: Node, attributes: RustAttributes, depth: int) -> None:
    match node.type:
        case "function_item":
            abi = next((get_text(child) for child in node.named_children[:2] if child.type == "function_modifiers"), "")
            if attributes or "extern" in abi:
                name = get_field_text(node, "name")
                generics = node.child_by_field_name("type_parameters")
                is_generic = any(
                    "lifetime" not in child.type for child in (generics.named_children if generics else ())
                )
                parameters, is_public = _extract_parameters(node), _is_public(node)
                items.functions.append(
                    FunctionItem(name, attributes, get_line(node), parameters, abi, is_public, is_generic)
                )
        case "mod_item":
            name, body = get_field_text(node, "name"), node.child_by_field_name("body")
            items.modules.append(
                ModuleItem(name, attributes, body and extract_items(body, depth + 1), _is_public(node))
            )
        case "macro_definition":
            name = get_field_text(node, "name")
            text = get_text(node).removeprefix("macro_rules!").lstrip().removeprefix(name)
            items.macro_definitions.append(MacroItem(name, attributes, get_line(node), text))
        case "macro_invocation":
            name = get_field_text(node, "macro").rpartition("::")[2]
            items.macro_calls.append(MacroItem(name, attributes, get_line(node), get_text(get_child(node, -1))))
        case "expression_statement" if (expression := get_child(node, 0)) and expression.type == "macro_invocation":
            _add_item(items, expression, attributes, depth)
        case "use_declaration" if " as " in (text := " ".join(get_text(node).split())):
            names = text.translate(str.maketrans(":,;{}", "     ")).split()
            triples = zip(names, names[1:], names[2:], strict=False)
            items.spirv_aliases += (alias for name, keyword, alias in triples if (name, keyword) == ("spirv", "as"))


def _is_public(item: Node) -> bool:
    return get_text(get_child(item, 0)) == "pub"


def _extract_parameters(function: Node) -> tuple[tuple[str, RustAttributes], ...]:
    parameters = []
    attributes: list[RustAttribute] = []
    parameter_list = function.child_by_field_name("parameters")
    for node in parameter_list.named_children if parameter_list else ():
        if node.type == "attribute_item":
            attributes += parse_attribute_text(get_text(node))
        elif node.type == "parameter" and attributes:
            parameters.append((get_field_text(node, "pattern"), tuple(attributes)))
            attributes = []
    return tuple(parameters)


def _add_token_items(items: RustItems, tokens: Sequence[RustToken], line: int, inherited: RustAttributes) -> None:
    attributes = list(inherited)
    for index, token in enumerate(tokens):
        preceding = [previous.text for previous in tokens[max(0, index - 2) : index]]
        if token.kind == "[" and preceding[-1:] == ["#"]:
            attributes += parse_attribute(token.children)
        elif token.kind == "identifier" and preceding[-1:] == ["fn"]:
            items.functions.append(FunctionItem(token.text, tuple(attributes), line))
            attributes = list(inherited)
        elif token.kind in ("{", ";") and len(preceding) == 2 and preceding[0] == "mod":
            body = extract_token_items(token.children, line) if token.kind == "{" else None
            items.modules.append(ModuleItem(preceding[1], tuple(attributes), body))
            attributes = list(inherited)
        elif token.kind in ("{", ";") or (token.kind == "(" and preceding[-1:] == ["$"]):
            cfg_attributes = tuple(attribute for attribute in attributes if attribute.meta.name == "cfg")
            _add_token_items(items, token.children, line, cfg_attributes)
            attributes = list(inherited)


@functools.lru_cache(maxsize=16)
def parse_macro_body(macro: MacroItem) -> tuple[RustToken, ...]:
    try:
        trees = parse_token_trees(macro.body)
    except InputError:
        return ()
    return trees[0].children if trees else ()


def expand_call(definition: MacroItem, call: MacroItem) -> tuple[RustToken, ...]:
    """Return the body of the first rule that may match `call`, with single-token metavariables substituted."""
    rules, arguments = parse_macro_body(definition), parse_macro_body(call)
    for pattern, arrow, body in zip(rules, rules[1:], rules[2:], strict=False):
        bindings: _Bindings = {}
        if arrow.kind == "=>" and _match_pattern(pattern.children, arguments, bindings):
            return _substitute_bindings(body.children, bindings)
    return ()


def _match_pattern(pattern: Sequence[RustToken], tokens: Sequence[RustToken], bindings: _Bindings) -> bool:
    """Return whether `tokens` may match `pattern`, and add the matched metavariables to `bindings`."""
    index = position = 0
    while index < len(pattern):
        expected = pattern[index]
        if expected.kind == "$":
            if index + 1 == len(pattern) or [token.kind for token in pattern[index + 1].children] != ["#", "["]:
                # A repetition. Its metavariables remain unbound.
                return True
            # `$(#[$attribute:meta])*`, which many macros accept before a name.
            index += 3
            while [token.kind for token in tokens[position : position + 2]] == ["#", "["]:
                position += 2
            continue
        if position == len(tokens):
            return False
        actual = tokens[position]
        if expected.kind == "identifier" and expected.text.startswith("$") and index + 2 < len(pattern):
            fragment, index, end = pattern[index + 2].text, index + 3, position + 1
            if fragment == "vis":
                position += actual.is_identifier("pub")
                continue
            terminator = pattern[index].text if index < len(pattern) else None
            while fragment not in _SINGLE_TOKEN_FRAGMENTS and end < len(tokens) and tokens[end].text != terminator:
                end += 1
            if end == position + 1 and not actual.children:
                bindings[expected.text] = actual
            position = end
        elif expected.text == actual.text and _match_pattern(expected.children, actual.children, bindings):
            index, position = index + 1, position + 1
        else:
            return False
    return position == len(tokens)


def _substitute_bindings(tokens: Sequence[RustToken], bindings: _Bindings) -> tuple[RustToken, ...]:
    return tuple(
        bindings.get(token.text, token)
        if token.kind == "identifier"
        else RustToken(token.kind, token.text, _substitute_bindings(token.children, bindings))
        for token in tokens
    )
