"""Parses Rust attributes, and evaluates cfg expressions, which use the same grammar, for a target architecture."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from rgpu_core.base.errors import InputError
from rgpu_core.workspace.tokens import RustToken, parse_token_trees, split_at_commas

type Architecture = Literal["spirv", "nvptx64", "host"]
# The enabled features. None means that any feature may be enabled.
type FeatureSet = frozenset[str] | None

_GPU_ARCHITECTURES = ("spirv", "nvptx", "nvptx64", "amdgpu")
_UNSET_OPTIONS = ("false", "test", "doc", "doctest", "miri")
_OPERATING_SYSTEMS = {"spirv": ("none", "unknown"), "nvptx64": ("cuda",)}


class MetaItem(Struct, frozen=True):
    """`name`, `name = value` or `name(arguments)`. A literal has an empty name. Any other syntax parses as OPAQUE."""

    # A path, without spaces: `spirv_std::spirv`.
    name: str
    value: str | int | None = None
    arguments: tuple[MetaItem, ...] | None = None

    @property
    def last_segment(self) -> str:
        return self.name.rpartition("::")[2]

    def find_argument(self, name: str) -> MetaItem | None:
        return next((argument for argument in self.arguments or () if argument.name == name), None)


type CfgConditions = tuple[MetaItem, ...]

OPAQUE = MetaItem("?")


class RustAttribute(Struct, frozen=True):
    meta: MetaItem
    # The predicates of the enclosing `cfg_attr` attributes.
    conditions: CfgConditions = ()


def parse_meta_item(tokens: Sequence[RustToken]) -> MetaItem:
    if len(tokens) == 1 and (value := _parse_literal(tokens[0])) is not None:
        return MetaItem("", value)
    length, previous_kind = 0, None
    for token in tokens:
        if token.kind not in ("identifier", "::") or token.kind == previous_kind:
            break
        length, previous_kind = length + 1, token.kind
    if previous_kind != "identifier":
        return OPAQUE
    name = "".join(token.text.removeprefix("r#") for token in tokens[:length])
    match tokens[length:]:
        case []:
            return MetaItem(name)
        case [RustToken(kind="(") as group]:
            return MetaItem(name, arguments=tuple(map(parse_meta_item, split_at_commas(group.children))))
        case [RustToken(kind="="), literal] if (value := _parse_literal(literal)) is not None:
            return MetaItem(name, value)
    return OPAQUE


def parse_attribute(tokens: Sequence[RustToken]) -> tuple[RustAttribute, ...]:
    return tuple(_expand_cfg_attr(parse_meta_item(tokens)))


def _expand_cfg_attr(meta: MetaItem, conditions: CfgConditions = ()) -> Iterator[RustAttribute]:
    """Yield the attributes inside `meta` if it is a `cfg_attr`, else `meta` itself."""
    if meta.name == "cfg_attr" and meta.arguments:
        predicate, *attributes = meta.arguments
        for attribute in attributes:
            yield from _expand_cfg_attr(attribute, (*conditions, predicate))
    else:
        yield RustAttribute(meta, conditions)


def negate_conditions(conditions: CfgConditions) -> MetaItem:
    return MetaItem("not", arguments=(MetaItem("all", arguments=conditions),))


def collect_cfg_conditions(attributes: Sequence[RustAttribute]) -> CfgConditions:
    """Return the conditions under which an item with `attributes` is compiled."""
    conditions = []
    for attribute in attributes:
        if attribute.meta.name == "cfg" and attribute.meta.arguments:
            condition = attribute.meta.arguments[0]
            if attribute.conditions:
                condition = MetaItem("any", arguments=(negate_conditions(attribute.conditions), condition))
            conditions.append(condition)
    return tuple(conditions)


def _parse_literal(token: RustToken) -> str | int | None:
    if token.kind != "number":
        return token.text if token.kind == "string" else None
    digits = token.text.replace("_", "").removesuffix("u32")
    try:
        return int(digits, 0 if digits[1:2].isalpha() else 10)
    except ValueError:
        return None


def parse_cfg(text: str) -> MetaItem:
    """Parse the predicate inside `cfg(…)`."""
    try:
        predicates = split_at_commas(parse_token_trees(text))
        if len(predicates) != 1:
            raise InputError("expected one condition")
        expression = parse_meta_item(predicates[0])
        _check_expression(expression)
    except InputError as error:
        raise InputError(f"invalid cfg expression `{text[:200]}`: {error.message}") from None
    return expression


def evaluate_cfg(expression: MetaItem, architecture: Architecture, features: FeatureSet = None) -> bool | None:
    """Return None if the result depends on the host system, the variant or a build script."""
    name, arguments = expression.name, expression.arguments
    if arguments is None:
        return _evaluate_option(name, expression.value, architecture, features)
    results = {evaluate_cfg(argument, architecture, features) for argument in arguments}
    if name == "all":
        return False if False in results else None if None in results else True
    if name == "any":
        return True if True in results else None if None in results else False
    return False in results if name == "not" and len(arguments) == 1 and None not in results else None


def is_satisfiable(conditions: Iterable[MetaItem], architecture: Architecture, features: FeatureSet = None) -> bool:
    """Return whether none of `conditions` is known to be false."""
    return all(evaluate_cfg(condition, architecture, features) is not False for condition in conditions)


@functools.lru_cache(maxsize=1024)
def evaluate_platform(platform: str, architecture: Architecture) -> bool | None:
    """Evaluate the key of a `[target.…]` table: a `cfg(…)`, for which cargo sets no features, or a target triple."""
    if platform.startswith("cfg(") and platform.endswith(")"):
        return evaluate_cfg(parse_cfg(platform[4:-1]), architecture, frozenset())
    return None if is_satisfiable([MetaItem("target_arch", platform.partition("-")[0])], architecture) else False


def _check_expression(expression: MetaItem) -> None:
    if not expression.name.isidentifier() or isinstance(expression.value, int):
        raise InputError('expected `name`, `name = "value"`, `all(…)`, `any(…)` or `not(…)`')
    if expression.arguments is None:
        return
    if expression.name not in ("all", "any", "not"):
        raise InputError(f"`{expression.name}` takes no arguments")
    if expression.name == "not" and len(expression.arguments) != 1:
        raise InputError("`not` takes one condition")
    for argument in expression.arguments:
        _check_expression(argument)


def _evaluate_option(name: str, value: object, architecture: Architecture, features: FeatureSet) -> bool | None:
    if value is None and (name == "true" or name in _UNSET_OPTIONS):
        return name == "true"
    if name == "feature":
        return None if features is None else value in features
    if architecture == "host":
        return False if name == "target_arch" and value in _GPU_ARCHITECTURES else None
    if name == "target_arch":
        return value == architecture
    if name == "target_pointer_width":
        return value == ("32" if architecture == "spirv" else "64")
    if name == "target_os":
        return None if value in _OPERATING_SYSTEMS[architecture] else False
    return False if name in ("unix", "windows", "target_family") else None
