"""Assigns roles to each crate from its contents, the build references to it, and the dependency graph."""

from collections.abc import Iterator, Mapping, Set
from pathlib import Path

from msgspec.structs import replace

from rgpu_core.base.diagnostics import Location
from rgpu_core.workspace.attributes import Architecture, is_satisfiable
from rgpu_core.workspace.build_references import collect_gpu_features, find_build_references, name_builder_variants
from rgpu_core.workspace.crate_analysis import CrateAnalysis
from rgpu_core.workspace.features import DependencyEdge, expand_features, find_reachable_crates
from rgpu_core.workspace.manifest import list_enabled_rules, locate_dependency, locate_key
from rgpu_core.workspace.model import ROLES, Crate, Role, RoleReason, SourceEntryPoint


class CrateGraph:
    def __init__(self, analyses: Mapping[Path, CrateAnalysis]) -> None:
        self._analyses = analyses
        self._crates = {path: analysis.crate for path, analysis in analyses.items() if not analysis.crate.failure}
        self._references = find_build_references(analyses)
        referenced_shaders = {path for path in self._crates if self._is_referenced(path, is_spirv=True)}
        self._shader_features = {
            path: collect_gpu_features(crate, self._references.get(path, []))
            for path, crate in self._crates.items()
            if analyses[path].entry_points or path in referenced_shaders
        }
        kernel_crates = {path for path, entry in analyses.items() if entry.device_kernel and not entry.extracts_kernels}
        device_crates = [
            path for path in self._crates if path in kernel_crates or self._is_referenced(path, is_spirv=False)
        ]
        self._edges_by_shader = {
            path: self._find_edges({path: features}, "spirv") for path, features in self._shader_features.items()
        }
        # A dependency of a referenced shader is built with that shader's features, not with its default features.
        self._included = {path for root in referenced_shaders for path in self._edges_by_shader[root]}
        self._included -= referenced_shaders
        self._spirv_edges = {
            path: edge
            for root in reversed(self._shader_features)
            if root not in self._included
            for path, edge in self._edges_by_shader[root].items()
        }
        self._device_edges = self._find_edges({path: ["default"] for path in device_crates}, "nvptx64")
        self._gpu_crates = {*self._shader_features, *device_crates, *self._spirv_edges, *self._device_edges}
        self._host_edges = self._find_host_edges()

    def assign_roles(self, analysis: CrateAnalysis, members: Set[Path]) -> Crate:
        """Return the crate with its roles. A default build includes only `members` and crates that a builder names."""
        crate, path = analysis.crate, analysis.crate.path
        references = [reference for reference in self._references.get(path, ()) if reference.is_spirv]
        has_builder = any(reference.is_from_builder for reference in references)
        if crate.failure:
            # A build that skipped the crate would succeed, and leave stale output.
            return replace(crate, in_default_build=has_builder)
        entry_points, has_enabled_entry_point = self._select_entry_points(analysis)
        reasons_by_text: dict[str, RoleReason] = {}
        for reason in (*self._iter_content_reasons(analysis, entry_points), *self._iter_graph_reasons(analysis)):
            reasons_by_text.setdefault(reason.text, reason)
        reasons = sorted(reasons_by_text.values(), key=lambda reason: ROLES.index(reason.role))
        is_configured = bool(references or list_enabled_rules(crate.metadata))
        is_standalone = has_enabled_entry_point and path not in self._included
        return replace(
            crate,
            roles=tuple(dict.fromkeys(reason.role for reason in reasons)),
            evidence=tuple(reasons),
            entry_points=entry_points,
            gpu_dependencies=tuple(target for target in self._edges_by_shader.get(path, ()) if target != path),
            in_default_build=has_builder or (path in members and (is_configured or is_standalone)),
            builder_settings=references[0].settings if references else (),
            builder_variants=name_builder_variants(references),
        )

    def _is_referenced(self, path: Path, *, is_spirv: bool) -> bool:
        return any(reference.is_spirv == is_spirv for reference in self._references.get(path, ()))

    def _find_edges(self, features: Mapping[Path, list[str]], architecture: Architecture) -> dict[Path, DependencyEdge]:
        roots = [(self._crates[path], names) for path, names in features.items()]
        return find_reachable_crates(roots, architecture, self._crates)

    def _find_host_edges(self) -> dict[Path, DependencyEdge]:
        """Traverse from every CPU-only crate, binary, builder and build script."""
        roots = []
        for path, crate in self._crates.items():
            if path not in self._gpu_crates or crate.binaries or self._analyses[path].invocations:
                roots.append((crate, ["default"]))
            elif dependencies := tuple(dependency for dependency in crate.dependencies if dependency.kind == "build"):
                roots.append((replace(crate, dependencies=dependencies), ["default"]))
        return find_reachable_crates(roots, "host", self._crates)

    def _select_entry_points(self, analysis: CrateAnalysis) -> tuple[tuple[SourceEntryPoint, ...], bool]:
        """Return the entry points, omitting disabled alternatives of enabled ones, and whether any is enabled."""
        features = expand_features(analysis.crate, self._shader_features.get(analysis.crate.path, ()))
        candidates = [
            (candidate.entry_point, is_satisfiable(candidate.conditions, "spirv", features))
            for candidate in analysis.entry_points
        ]
        keys = {(entry.name, entry.stage) for entry, is_enabled in candidates if is_enabled}
        entries = (entry for entry, is_enabled in candidates if is_enabled or (entry.name, entry.stage) not in keys)
        return tuple(entries), bool(keys)

    def _iter_content_reasons(
        self, analysis: CrateAnalysis, entry_points: tuple[SourceEntryPoint, ...]
    ) -> Iterator[RoleReason]:
        crate = analysis.crate
        if entry_points:
            entry, *others = entry_points
            suffix = f" and {len(others)} more" if others else ""
            yield RoleReason("shader", f"defines the {entry.stage} entry point `{entry.name}`{suffix}", entry.location)
        for reference in self._references.get(crate.path, ()):
            yield RoleReason("shader" if reference.is_spirv else "device", reference.description, reference.location)
        if analysis.device_kernel:
            yield analysis.device_kernel
        if rules := list_enabled_rules(crate.metadata):
            location = locate_key(crate.manifest_path, "package", "metadata", "rgpu", "rules")
            yield RoleReason("device", f"builds other GPU sources: {', '.join(rules)}", location)
        if builder := next((builder for builder in analysis.invocations if builder.builds_spirv), None):
            tool = " ".join(filter(None, builder.argv[:2])) if builder.argv else builder.tool
            yield RoleReason("builder", f"starts a shader build with `{tool}`", builder.location)

    def _iter_graph_reasons(self, analysis: CrateAnalysis) -> Iterator[RoleReason]:
        crate, path = analysis.crate, analysis.crate.path
        manifest = Location(str(crate.manifest_path), 1)
        if crate.binaries:
            yield RoleReason("cpu", "has a binary target", Location(str(crate.binaries[0]), 1))
        if path not in self._gpu_crates:
            if not crate.binaries:
                text = "is a proc macro, which runs in the compiler" if crate.proc_macro else "no shader depends on it"
                yield RoleReason("cpu", text, manifest)
            return
        spirv_edge, host_edge = self._spirv_edges.get(path), self._host_edges.get(path)
        gpu_edge = spirv_edge or self._device_edges.get(path)
        if host_edge or crate.binaries or analysis.invocations:
            if gpu_edge:
                yield _describe_edge("shared", gpu_edge, "GPU")
            if host_edge:
                yield _describe_edge("shared", host_edge, "CPU")
            else:
                consumer = "binary" if crate.binaries else "builder"
                yield RoleReason("shared", f"its library is also compiled for the CPU, with its {consumer}", manifest)
        elif gpu_edge and path not in self._shader_features:
            yield _describe_edge("gpu-lib" if spirv_edge else "device", gpu_edge, "GPU")


def _describe_edge(role: Role, edge: DependencyEdge, processor: str) -> RoleReason:
    dependency = edge.dependency
    location = locate_dependency(edge.dependent, dependency)
    suffix = {"normal": "", "build": ", in its build script", "dev": ", in its tests"}[dependency.kind]
    return RoleReason(role, f"`{edge.dependent.name}` uses it on the {processor}{suffix}", location)
