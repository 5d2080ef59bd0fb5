"""Finds the crates around a directory and assigns their roles. It starts no process and does not use the network."""

from pathlib import Path

from msgspec.structs import replace

from rgpu_core.base.context import Context
from rgpu_core.base.errors import InputError
from rgpu_core.workspace.crate_analysis import analyze_crates
from rgpu_core.workspace.discovery import WorkspaceDiscovery, walk_directory
from rgpu_core.workspace.model import ForeignSource, Workspace
from rgpu_core.workspace.paths import get_file_identity
from rgpu_core.workspace.roles import CrateGraph
from rgpu_core.workspace.scan_cache import ScanCache


def scan_workspace(start: Path, context: Context, cache: ScanCache | None = None) -> Workspace:
    cache = cache or ScanCache()
    start = start.resolve()
    if not start.exists():
        raise InputError(f"{start}: no such directory")
    discovery = WorkspaceDiscovery(context, cache)
    roots = discovery.find_roots(start if start.is_dir() else start.parent)
    root = roots[0] if len(roots) == 1 else start

    manifest_directories, foreign_sources = walk_directory(root)
    discovery.add_packages(roots)
    # If the workspace lists a member through a symlink, the walk finds it again under its real path.
    identities = set(map(get_file_identity, discovery.crates))
    discovery.add_packages(path for path in manifest_directories if get_file_identity(path) not in identities)
    visible_paths = set(discovery.crates)
    members = {member for path in roots for member in discovery.collect_members(discovery.find_workspace_root(path))}
    # Roles and settings must not depend on `start`, so enclosing crates are analyzed too, but not returned.
    if (outermost_root := discovery.find_outermost_root(root)) != root:
        discovery.add_packages([outermost_root])

    sources_by_crate: dict[Path | None, list[ForeignSource]] = {}
    for directory, source in sorted(foreign_sources, key=lambda pair: str(pair[1].path)):
        sources_by_crate.setdefault(directory if directory in visible_paths else None, []).append(source)

    analyses = analyze_crates(dict(sorted(discovery.crates.items(), key=lambda pair: pair[0].parts)), cache)
    graph = CrateGraph(analyses)
    crates = tuple(
        replace(graph.assign_roles(analysis, members), foreign_sources=tuple(sources_by_crate.get(directory, ())))
        for directory, analysis in analyses.items()
        if directory in visible_paths
    )
    return Workspace(
        root=root,
        crates=crates,
        workspace_roots=tuple(sorted({crate.workspace_root for crate in crates})),
        foreign_sources=tuple(sources_by_crate.get(None, ())),
    )
