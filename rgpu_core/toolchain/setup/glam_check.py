"""Checks that the user's crates and spirv-std use the same glam, because the types of two versions are distinct."""

from collections.abc import Iterator

from msgspec.structs import replace

from rgpu_core.toolchain.dependency_pins import create_precise_update_fix
from rgpu_core.toolchain.setup.draft import ManifestDraft
from rgpu_core.toolchain.setup.graph import FeatureChange, FeatureRequest, GpuGraph
from rgpu_core.toolchain.setup.model import SetupProblem
from rgpu_core.toolchain.setup.packages import GLAM, GLAM_TYPE_FEATURES_VERSION, Package
from rgpu_core.toolchain.spirv_std import SPIRV_STD
from rgpu_core.toolchain.version_requirement import (
    get_minimum_version,
    get_version_series,
    matches_requirement,
    parse_version,
)
from rgpu_core.workspace.model import Crate, Dependency

# Earlier versions use `repr(simd)` on structs with named fields, which the nightlies of later backends reject.
_VECTOR_ATTRIBUTE_VERSION = (0, 30, 8)


def check_glam_versions(crate: Crate, graph: GpuGraph, draft: ManifestDraft) -> Iterator[SetupProblem]:
    spirv_std = next((package for package in graph.packages if package.crate.name == SPIRV_STD), None)
    if spirv_std and any(dependency.package == GLAM for dependency in spirv_std.crate.dependencies):
        yield from _GlamCheck(crate, graph, spirv_std, draft).list_problems()


class _GlamCheck:
    def __init__(self, crate: Crate, graph: GpuGraph, spirv_std: Package, draft: ManifestDraft) -> None:
        self._crate, self._graph, self._spirv_std, self._draft = crate, graph, spirv_std, draft
        declarations = (dependency for dependency in spirv_std.crate.dependencies if dependency.package == GLAM)
        # spirv-std's glam declarations, newest first. If there are several, each is optional and named as a feature.
        self._supported = sorted(
            {item.name: item for item in declarations}.values(), key=_parse_minimum_version, reverse=True
        )
        self._requests = [request for request in graph.requests if request.target.crate.name == GLAM]
        self._local_requests = [
            request for request in self._requests if request.dependent and request.dependent.is_local
        ]

    def list_problems(self) -> Iterator[SetupProblem]:
        selected_request = self._find_selected_glam(self._graph)
        if selected_request is None:
            if not (self._graph.unresolved or self._graph.has_unknown_platform):
                yield self._describe_missing_feature()
            return
        # A crate that also depends on spirv-std's version uses both deliberately.
        matching_dependents = {
            request.dependent for request in self._local_requests if request.target is selected_request.target
        }
        for request in self._requests:
            if request.target is selected_request.target or request.dependent is self._spirv_std:
                continue
            if request in self._local_requests and request.dependent not in matching_dependents:
                yield from self._describe_mismatch(request, selected_request)
            elif _parse_minimum_version(self._supported[-1]) >= _VECTOR_ATTRIBUTE_VERSION and _get_series(request) < (
                0,
                30,
            ):
                assert request.dependent
                local_request = (
                    request if request in self._local_requests else self._graph.find_local_request(request.dependent)
                )
                action = f"Upgrade {local_request.target.crate.name}, or remove it from the GPU build"
                yield self._describe_unsupported_version(request, local_request, action)

    def _find_selected_glam(self, graph: GpuGraph) -> FeatureRequest | None:
        """spirv-std implements its traits only for the newest of its enabled versions."""
        requests = (
            item for item in graph.requests if item.dependent is self._spirv_std and item.target.crate.name == GLAM
        )
        return max(requests, key=_get_series, default=None)

    def _describe_missing_feature(self) -> SetupProblem:
        declarations = filter(None, map(self._find_declaration, self._local_requests))
        feature = next(declarations, self._supported[0]).name
        location = self._draft.locate_request(self._graph.find_local_request(self._spirv_std))
        summary, cause = f"no glam feature of {self._spirv_std} is enabled", "It does not compile without one."
        return SetupProblem(GLAM, summary, cause, location, _format_action(feature), self._draft_feature(feature))

    def _describe_mismatch(self, request: FeatureRequest, selected_request: FeatureRequest) -> Iterator[SetupProblem]:
        assert request.dependency
        assert selected_request.dependency
        glam, declaration = request.target, self._find_declaration(request)
        expected = _format_series(_get_series(selected_request))
        summary = f"{request.dependent} uses glam {_format_series(_get_series(request))}, and spirv-std uses {expected}"
        cause = "The types of two glam versions are distinct, so they are not interchangeable with spirv-std's."
        action = f"Change glam to {expected}"
        problem = SetupProblem(GLAM, summary, cause, self._draft.locate_request(request), action)
        is_only_version = all(other.target is glam for other in self._local_requests)
        if declaration is None:
            problem = self._describe_unsupported_version(request, request, action)
        elif not declaration.optional:
            # spirv-std accepts a range, so Cargo.lock selects its version.
            if not (glam.locked and selected_request.target.locked):
                return
            if (
                is_only_version
                and glam.locked.source == selected_request.target.locked.source
                and _has_integer_types(request)
            ):
                yield replace(
                    problem,
                    fix=create_precise_update_fix(self._crate, selected_request.target.locked, glam.crate.version),
                )
                return
        elif is_only_version and not request.dependency.git and self._draft_feature(declaration.name):
            yield replace(problem, action=_format_action(declaration.name), is_drafted=True)
            return
        is_published = not (request.dependency.git or request.dependency.path)
        if is_published:
            self._draft.set_glam_version(request, selected_request.target, expected)
        yield replace(problem, is_drafted=is_published)

    def _describe_unsupported_version(
        self, request: FeatureRequest, local_request: FeatureRequest, action: str
    ) -> SetupProblem:
        assert request.dependency
        summary = (
            f"{request.dependent} requires glam {request.dependency.version}, which {self._spirv_std} does not support"
        )
        cause = f"It supports glam {', '.join(str(declaration.version) for declaration in reversed(self._supported))}."
        return SetupProblem(GLAM, summary, cause, self._draft.locate_request(local_request), action)

    def _find_declaration(self, request: FeatureRequest) -> Dependency | None:
        """Return the requirement of spirv-std that has a version in common with `request`, in the same series."""
        requirement = request.dependency.version if request.dependency else None
        for declaration in self._supported:
            version = max(request.target.crate.version, get_minimum_version(declaration.version), key=parse_version)
            is_common = matches_requirement(version, requirement) and matches_requirement(version, declaration.version)
            if is_common and get_version_series(version) == _get_series(request):
                return declaration
        return None

    def _draft_feature(self, feature: str) -> bool:
        """Make `feature` the only glam feature that the user enables. Return False if a dependency overrides it."""
        other_features = [declaration.name for declaration in self._supported if declaration.name != feature]
        changes = {
            change.request: change for change in self._graph.plan_feature_removal(self._spirv_std, other_features)
        }
        for request in self._graph.requests:
            if request.target is self._spirv_std and request.dependent and request.dependent.is_local:
                features = changes[request].features if request in changes else request.features
                changes[request] = FeatureChange(request, tuple(dict.fromkeys((*features, feature))))
        if any(request.target is not self._spirv_std for request in changes):
            return False
        selected_request = self._find_selected_glam(self._graph.apply_changes(list(changes.values())))
        if not (selected_request and selected_request.dependency and selected_request.dependency.name == feature):
            return False
        for change in changes.values():
            self._draft.change_features(change)
        return True


def _has_integer_types(request: FeatureRequest) -> bool:
    """A spirv-std with a version range enables no type features, so it relies on those of `request`."""
    return _get_series(request) < GLAM_TYPE_FEATURES_VERSION or "all-types" in request.features


def _parse_minimum_version(declaration: Dependency) -> tuple[int, ...]:
    return parse_version(get_minimum_version(declaration.version))


def _get_series(request: FeatureRequest) -> tuple[int, ...]:
    return get_version_series(request.target.crate.version)


def _format_series(series: tuple[int, ...]) -> str:
    return ".".join(map(str, series))


def _format_action(feature: str) -> str:
    return f"Select spirv-std's feature `{feature}`"
