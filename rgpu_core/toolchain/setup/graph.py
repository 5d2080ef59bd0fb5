"""cargo's feature resolution for the GPU target, including registry and git packages."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from rgpu_core.toolchain.setup.packages import Package, PackageLoader
from rgpu_core.workspace.attributes import evaluate_platform
from rgpu_core.workspace.features import expand_features, iter_active_dependencies
from rgpu_core.workspace.model import Dependency


class FeatureRequest(Struct, frozen=True):
    """A dependency declaration, or the crate's build settings if `dependent` and `dependency` are None."""

    dependent: Package | None
    dependency: Dependency | None
    target: Package
    # The requested features, including `default`.
    features: tuple[str, ...]


class FeatureChange(Struct, frozen=True):
    request: FeatureRequest
    # Replaces `request.features`.
    features: tuple[str, ...]
    # The features that a CPU build must enable to remain unchanged.
    host_features: tuple[str, ...] = ()


class GpuGraph:
    """The packages that are compiled for the GPU. A `[target]` table whose `cfg` is unknown is not followed."""

    def __init__(
        self,
        loader: PackageLoader,
        root: FeatureRequest,
        *,
        use_resolver_1: bool = False,
        changes: Sequence[FeatureChange] = (),
    ) -> None:
        self.loader, self.root = loader, root
        self._replacements = {change.request: change.features for change in changes}
        self._requested: defaultdict[Package, set[str]] = defaultdict(set)
        self._requested[root.target].update(self._replacements.get(root, root.features))
        # The declarations whose package is not downloaded.
        self.unresolved: list[Dependency] = []
        self.has_unknown_platform = False
        if use_resolver_1:
            self._propagate_features(is_unified=True)
            self.unresolved.clear()
        # The requests are in breadth-first order.
        self.requests = self._propagate_features(is_unified=False)

    @property
    def packages(self) -> list[Package]:
        return list(dict.fromkeys(request.target for request in self.requests))

    def get_features(self, package: Package) -> frozenset[str]:
        return expand_features(package.crate, self._requested[package])

    def apply_changes(self, changes: Sequence[FeatureChange]) -> GpuGraph:
        return GpuGraph(self.loader, self.root, changes=changes)

    def find_local_request(self, package: Package) -> FeatureRequest:
        """Return the user's declaration through which `package` first enters the graph."""
        request = next(request for request in self.requests if request.target is package)
        is_local = request.dependent is None or request.dependent.is_local
        return request if is_local or request.dependent is None else self.find_local_request(request.dependent)

    def plan_feature_removal(self, package: Package, features: Collection[str]) -> list[FeatureChange]:
        """Return the changes to the user's requests after which none of them enables `features` of `package`."""
        sources = self._find_feature_sources(package, features)
        changes = []
        for request in self.requests:
            removed_features = [feature for feature in request.features if feature in sources[request.target]]
            if removed_features and (request.dependent is None or request.dependent.is_local):
                retained_features = [feature for feature in request.features if feature not in removed_features]
                if "default" in removed_features:
                    defaults = request.target.crate.features["default"]
                    # `dep:name` and `name/feature` cannot be requested by a dependent.
                    names = [name for name in defaults if not {":", "/"} & set(name)]
                    retained_features += (name for name in names if name not in sources[request.target])
                    if len(names) == len(defaults):
                        removed_features.remove("default")
                        removed_features += (name for name in names if name in sources[request.target])
                changes.append(
                    FeatureChange(
                        request, tuple(dict.fromkeys(retained_features)), tuple(dict.fromkeys(removed_features))
                    )
                )
        return changes

    def _find_feature_sources(self, package: Package, features: Collection[str]) -> Mapping[Package, set[str]]:
        """Return the enabled features of each package that directly or indirectly enable `features` of `package`."""
        sources: defaultdict[Package, set[str]] = defaultdict(set, {package: set(features)})
        pending_packages = deque([package])
        while pending_packages:
            current_package = pending_packages.popleft()
            enabled_features = self.get_features(current_package)
            sources[current_package] |= {
                name
                for name in enabled_features
                if sources[current_package] & expand_features(current_package.crate, [name])
            }
            for request in self.requests:
                if request.target is current_package and (dependent := request.dependent) and request.dependency:
                    name = request.dependency.name
                    items = {f"{name}{weak}/{feature}" for weak in ("", "?") for feature in sources[current_package]}
                    if (
                        request.dependency.optional
                        and not dependent.is_local
                        and sources[current_package] & {*request.features}
                    ):
                        items |= {name, f"dep:{name}"}
                    if not sources[dependent].issuperset(items):
                        sources[dependent] |= items
                        pending_packages.append(dependent)
        return sources

    def _propagate_features(self, *, is_unified: bool) -> list[FeatureRequest]:
        requests, visited_packages = {self.root: None}, {self.root.target}
        pending_packages = deque(visited_packages)
        while pending_packages:
            for request, features in self._iter_requests(pending_packages.popleft(), is_unified=is_unified):
                requests[request] = None
                if request.target not in visited_packages or not self._requested[request.target].issuperset(features):
                    visited_packages.add(request.target)
                    self._requested[request.target].update(features)
                    pending_packages.append(request.target)
        return list(requests)

    def _iter_requests(self, package: Package, *, is_unified: bool) -> Iterator[tuple[FeatureRequest, list[str]]]:
        """Yield each active declaration of `package`, with its features and those that `package` forwards to it."""
        for dependency, forwarded_features in iter_active_dependencies(package.crate, self._requested[package]):
            if not self._is_followed(package, dependency, is_unified=is_unified):
                continue
            target = self.loader.load_dependency(package, dependency)
            if target is None:
                self.unresolved.append(dependency)
            elif is_unified or not target.crate.proc_macro:
                request = FeatureRequest(package, dependency, target, dependency.requested_features)
                yield request, [*self._replacements.get(request, request.features), *forwarded_features]

    def _is_followed(self, package: Package, dependency: Dependency, *, is_unified: bool) -> bool:
        if is_unified:
            return dependency.kind != "dev" or package is self.root.target
        if dependency.kind != "normal":
            return False
        is_enabled = evaluate_platform(dependency.platform, "spirv") if dependency.platform else True
        self.has_unknown_platform |= is_enabled is None
        return bool(is_enabled)
