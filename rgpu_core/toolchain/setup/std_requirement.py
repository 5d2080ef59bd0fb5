"""Determines from the attributes of a crate root whether the crate links `std`, which the GPU target does not have."""

import functools

from msgspec import Struct

from rgpu_core.toolchain.setup.packages import GLAM, Package
from rgpu_core.workspace.attributes import (
    CfgConditions,
    RustAttribute,
    collect_cfg_conditions,
    evaluate_cfg,
    is_satisfiable,
)
from rgpu_core.workspace.items import get_field_text, get_text, parse_attribute_text, parse_rust
from rgpu_core.workspace.module_tree import RustSourceCache


class _CrateRoot(Struct, frozen=True):
    # The conditions of each `#![no_std]` and of each `extern crate std`.
    no_std_conditions: list[CfgConditions]
    extern_std_conditions: list[CfgConditions]


def requires_std(package: Package, features: frozenset[str]) -> bool:
    """Return True only if no unknown `cfg` can change the result, so that a working crate is never rejected."""
    if package.is_stub:
        return package.crate.name == GLAM and "std" in features
    source = RustSourceCache().read_source(package.crate.lib_path) if package.crate.lib_path else b""
    if (root := _parse_crate_root(source)) is None:
        return False
    is_no_std = any(is_satisfiable(conditions, "spirv", features) for conditions in root.no_std_conditions)
    return not is_no_std or any(
        all(evaluate_cfg(condition, "spirv", features) for condition in conditions)
        for conditions in root.extern_std_conditions
    )


def find_std_features(package: Package, features: frozenset[str]) -> list[str]:
    """Return a minimal subset of `features` without which `package` is `no_std`, or an empty list if there is none."""
    if requires_std(package, frozenset()):
        return []
    retained_features: frozenset[str] = frozenset()
    for feature in sorted(features):
        if not requires_std(package, retained_features | {feature}):
            retained_features |= {feature}
    return sorted(features - retained_features)


@functools.lru_cache(maxsize=256)
def _parse_crate_root(source: bytes) -> _CrateRoot | None:
    """Return None if the file is unavailable, or has a syntax that hides its attributes."""
    root = _CrateRoot([], [])
    attributes: list[RustAttribute] = []
    for node in parse_rust(source).named_children:
        if node.type == "inner_attribute_item":
            inner_attributes = parse_attribute_text(get_text(node))
            if collect_cfg_conditions(inner_attributes):
                return None
            root.no_std_conditions.extend(
                item.conditions for item in inner_attributes if item.meta.name in ("no_std", "no_core")
            )
        elif node.type == "attribute_item":
            attributes += parse_attribute_text(get_text(node))
        elif not node.type.endswith("_comment"):
            if node.type == "extern_crate_declaration" and get_field_text(node, "name") == "std":
                root.extern_std_conditions.append(collect_cfg_conditions(attributes))
            attributes = []
    return root if root.no_std_conditions or (source and b"no_std" not in source) else None
