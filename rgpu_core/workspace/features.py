"""cargo's feature resolver, restricted to path dependencies."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from rgpu_core.workspace.attributes import Architecture, evaluate_platform
from rgpu_core.workspace.model import Crate, Dependency


class DependencyEdge(Struct, frozen=True):
    dependent: Crate
    dependency: Dependency


def expand_features(crate: Crate, requested: Iterable[str]) -> frozenset[str]:
    """Return the transitive closure of `requested`, including `dep:name` and `name/feature` items."""
    closure: set[str] = set()
    optional_names = {dependency.name for dependency in crate.dependencies if dependency.optional}
    pending = list(requested)
    while pending:
        if (feature := pending.pop()) not in closure:
            closure.add(feature)
            pending += crate.features.get(feature, ())
            name, slash, _ = feature.partition("/")
            if slash and name in optional_names:
                pending += (name, f"dep:{name}")
    return frozenset(closure)


def find_reachable_crates(
    roots: Sequence[tuple[Crate, Iterable[str]]], architecture: Architecture, crates: Mapping[Path, Crate]
) -> dict[Path, DependencyEdge]:
    """Map each dependency of `roots` (crates with their features) on `architecture` to the first edge to it."""
    root_crates = [crate for crate, _ in roots]
    requested: defaultdict[Path, set[str]] = defaultdict(set)
    for crate, features in roots:
        requested[crate.path].update(features)

    def is_unified(edge: DependencyEdge, _: Crate) -> bool:
        return edge.dependency.kind != "dev" or any(edge.dependent is crate for crate in root_crates)

    def is_compiled(edge: DependencyEdge, target: Crate) -> bool:
        if architecture != "host" and (edge.dependency.kind != "normal" or target.proc_macro):
            return False
        return not edge.dependency.platform or evaluate_platform(edge.dependency.platform, architecture) is not False

    if architecture != "host" and any(crate.unifies_features for crate in root_crates):
        _propagate_features(root_crates, requested, crates, is_unified)
    return _propagate_features(root_crates, requested, crates, is_compiled)


def _propagate_features(
    roots: list[Crate],
    requested: defaultdict[Path, set[str]],
    crates: Mapping[Path, Crate],
    is_followed: Callable[[DependencyEdge, Crate], bool],
) -> dict[Path, DependencyEdge]:
    """Add the features of each followed edge to `requested`, and return the first edge to each crate."""
    first_edges: dict[Path, DependencyEdge] = {}
    pending = deque(roots)
    while pending:
        crate = pending.popleft()
        for dependency, forwarded in iter_active_dependencies(crate, requested[crate.path]):
            features = [*dependency.requested_features, *forwarded]
            target, edge = crates.get(dependency.path) if dependency.path else None, DependencyEdge(crate, dependency)
            if target is None or target.path == crate.path or not is_followed(edge, target):
                continue
            if target.path not in first_edges or not requested[target.path].issuperset(features):
                first_edges.setdefault(target.path, edge)
                requested[target.path].update(features)
                pending.append(target)
    return first_edges


def iter_active_dependencies(crate: Crate, requested: set[str]) -> Iterator[tuple[Dependency, list[str]]]:
    """Yield each enabled dependency, with the features that `name/feature` items forward to it."""
    closure = expand_features(crate, requested)
    forwarded_features = defaultdict(list)
    for name, slash, feature in (item.partition("/") for item in closure):
        if slash:
            forwarded_features[name.removesuffix("?")].append(feature)
    for dependency in crate.dependencies:
        name = dependency.name
        if dependency.optional and f"dep:{name}" not in closure and (name not in closure or name in crate.features):
            continue
        yield dependency, forwarded_features[name]
