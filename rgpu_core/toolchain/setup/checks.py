"""Runs the set-up checks on a shader crate. Checks for `std` and for resolver 1."""

from collections.abc import Iterator

from msgspec.structs import replace

from rgpu_core.base.diagnostics import ManifestFix
from rgpu_core.settings.model import CompileOptions
from rgpu_core.toolchain.dependency_pins import find_pin_violations
from rgpu_core.toolchain.model import Release
from rgpu_core.toolchain.setup.draft import ManifestDraft
from rgpu_core.toolchain.setup.glam_check import check_glam_versions
from rgpu_core.toolchain.setup.graph import FeatureRequest, GpuGraph
from rgpu_core.toolchain.setup.model import SetupProblem
from rgpu_core.toolchain.setup.packages import GLAM, HOST_PLATFORM, Package, PackageLoader
from rgpu_core.toolchain.setup.std_requirement import find_std_features, requires_std
from rgpu_core.toolchain.spirv_std import SPIRV_STD
from rgpu_core.workspace.manifest import locate_dependency
from rgpu_core.workspace.model import Crate

# These variables can change the features and the crate attributes of any package.
_FLAG_VARIABLES = frozendict(RUSTGPU_CARGOFLAGS=("features", "-F", "--config"), RUSTGPU_RUSTFLAGS=("crate-attr",))


def resolve_gpu_graph(crate: Crate, options: CompileOptions, loader: PackageLoader) -> GpuGraph:
    features = (*options.features, *["default"] * options.default_features)
    return GpuGraph(loader, FeatureRequest(None, None, loader.load_root(crate), features))


def find_setup_problems(crate: Crate, graph: GpuGraph) -> list[SetupProblem]:
    """Return at most one problem for each manifest line. Those that an edit corrects share one fix for all of them."""
    context = graph.loader.context
    if any(flag in context.environment.get(name, "") for name, flags in _FLAG_VARIABLES.items() for flag in flags):
        return []
    draft = ManifestDraft(crate, context)
    std_packages = _list_std_packages(graph)
    std_problems = [problem for package in std_packages for problem in _check_std(package, graph, draft)]
    # A version edit follows the feature edits, because it also applies to the declarations that they add.
    problems = [*check_glam_versions(crate, graph, draft), *std_problems]
    if crate.unifies_features and (std_problems or _fails_with_resolver_1(graph, std_packages)):
        problems.insert(0, _describe_resolver_1(draft))
    title = "; ".join(dict.fromkeys(problem.action for problem in problems if problem.is_drafted))
    fix = ManifestFix(title, str(crate.path), draft.list_edits())
    problems_by_location = {problem.location: problem for problem in reversed(problems)}
    return [
        replace(problem, fix=fix) if problem.is_drafted else problem
        for problem in problems
        if problems_by_location[problem.location] is problem
    ]


def find_pin_problems(crate: Crate, graph: GpuGraph, release: Release) -> list[SetupProblem]:
    """Report a locked glam that is known to break spirv-std. The doctor reports all pins in a separate check."""
    lockfile = graph.loader.lockfile
    spirv_std = next((package for package in graph.packages if package.crate.name == SPIRV_STD), None)
    if lockfile is None or spirv_std is None:
        return []
    return [
        SetupProblem(
            GLAM,
            f"glam {violation.locked_version} is too new for {spirv_std}",
            "The version requirement of spirv-std matches later releases of glam that it does not compile with.",
            locate_dependency(request.dependent.crate, request.dependency),
            f"Downgrade glam to {violation.compatible_version}",
            fix=violation.create_fix(crate),
        )
        for violation in find_pin_violations(crate, lockfile, release)
        if violation.name == GLAM and violation.is_known_incompatible
        if (request := graph.find_local_request(spirv_std)).dependent and request.dependency
    ]


def _list_std_packages(graph: GpuGraph) -> list[Package]:
    return [package for package in graph.packages if requires_std(package, graph.get_features(package))]


def _fails_with_resolver_1(graph: GpuGraph, std_packages: list[Package]) -> bool:
    # A spirv-std from git is unresolved until it is downloaded. Every commit since 2024 enables `std` on the CPU.
    if any(dependency.package == SPIRV_STD for dependency in graph.unresolved):
        return True
    unified_graph = GpuGraph(graph.loader, graph.root, use_resolver_1=True)
    return any(package not in std_packages for package in _list_std_packages(unified_graph))


def _describe_resolver_1(draft: ManifestDraft) -> SetupProblem:
    cause = (
        "It enables the features of CPU builds, such as `std`, for the GPU too. It is the default for a virtual "
        "workspace and before edition 2021."
    )
    summary = "the workspace uses cargo's resolver 1"
    return SetupProblem("resolver", summary, cause, draft.set_resolver_2(), 'Set `resolver = "2"`', is_drafted=True)


def _check_std(package: Package, graph: GpuGraph, draft: ManifestDraft) -> Iterator[SetupProblem]:
    features = find_std_features(package, graph.get_features(package))
    changes = graph.plan_feature_removal(package, features)
    request = changes[0].request if changes else graph.find_local_request(package)
    location, name = draft.locate_request(request), request.target.crate.name
    move_action = f"Remove {name}, or move it to [target.'{HOST_PLATFORM}'.dependencies]"
    origin = "" if request.target is package else f", through {name}"
    if not features:
        # rustc reports a missing attribute in the user's own crates, at the right file.
        if not package.is_local:
            cause = "The GPU target has no `std`, and no feature makes this crate `no_std`."
            yield SetupProblem("std", f"{package} requires `std`{origin}", cause, location, move_action)
        return
    summary = f"the feature `{features[0]}` of {package} is enabled for the GPU{origin}"
    changed_graph = graph.apply_changes(changes)
    # A variant's own `features` would override those that the fix adds to the crate's settings.
    is_editable = all(change.request.dependent or graph.root.features == ("default",) for change in changes)
    if package in changed_graph.packages and requires_std(package, changed_graph.get_features(package)):
        cause = "The GPU target has no `std`, and the manifest of a dependency enables that feature."
        yield SetupProblem("std", summary, cause, location, move_action)
        return
    for change in changes if is_editable else ():
        draft.change_features(change)
    action = f"Disable `{features[0]}` for the GPU"
    yield SetupProblem("std", summary, "The GPU target has no `std`.", location, action, is_drafted=is_editable)
