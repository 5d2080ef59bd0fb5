"""`rgpu-tui new`: creates a workspace from a template, or adds the template's three crates to an existing one."""

import glob
import os
import re
import sys
from pathlib import Path
from typing import Literal

import tomlkit
from msgspec import Struct

from rgpu_core.base.errors import InputError, NotReadyError
from rgpu_core.base.files import read_text
from rgpu_core.base.job import Job
from rgpu_core.base.name_normalization import normalize_name
from rgpu_core.demo.file_creation import create_files, require_empty_directory
from rgpu_core.output.rust_syntax import assign_module_names
from rgpu_core.settings.toml_edit import TomlEditor
from rgpu_core.toolchain.lockfile import get_lockfile_path
from rgpu_core.toolchain.lockfile_update import create_lockfile, sync_lockfile
from rgpu_core.toolchain.releases import LATEST_RELEASE
from rgpu_core.toolchain.selection import list_runnable_releases
from rgpu_core.toolchain.spirv_std import SPIRV_STD
from rgpu_core.workspace.discovery import WorkspaceDiscovery
from rgpu_core.workspace.manifest import MANIFEST_NAME, get_subtable, read_manifest, replace_manifest
from rgpu_core.workspace.model import TomlTable, Workspace
from rgpu_core.workspace.scan import scan_workspace

type TemplateKind = Literal["compute", "graphics"]
TEMPLATE_KINDS: tuple[TemplateKind, ...] = ("compute", "graphics")

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_DEFAULT_NAMES = {role: role for role in ("shaders", "shared", "host")}
_WORKSPACE_MANIFEST = """\
[workspace]
members = ["host", "shaders", "shared"]
# rgpu-tui builds the shaders, with a separate compiler.
default-members = ["host"]
resolver = "2"
"""
_MACOS_SETTINGS = """
[package.metadata.rgpu]
# MoltenVK does not support the Vulkan memory model, which rust-gpu declares.
device = "moltenvk"
"""


class CreatedProject(Struct, frozen=True, kw_only=True):
    root: Path
    # False if the crates were added to an existing workspace.
    new_workspace: bool
    # Package names.
    shaders: str
    shared: str
    host: str
    # The TOML value of the spirv-std dependency.
    spirv_std: str
    files: tuple[Path, ...]


def create_project(directory: Path, kind: TemplateKind, job: Job) -> CreatedProject:
    """Create a workspace in `directory`. Inside an existing workspace, create the shader crate there instead."""
    directory = directory.resolve()
    require_empty_directory(directory)
    root = WorkspaceDiscovery(job.context).find_workspace_root(directory)
    workspace = None if root == directory else scan_workspace(root, job.context)
    base = directory.parent if workspace else directory
    names = _derive_crate_names(directory, workspace) if workspace else _DEFAULT_NAMES
    requirement = (workspace and _find_spirv_std_requirement(workspace, directory)) or _get_default_requirement(job)
    files = {base / name: content for name, content in _render_templates(kind, names, requirement).items()}
    if sys.platform == "darwin":
        files[base / names["shaders"] / MANIFEST_NAME] += _MACOS_SETTINGS.encode()
    if workspace is None:
        files |= {root / MANIFEST_NAME: _WORKSPACE_MANIFEST.encode(), root / ".gitignore": b"/target\n"}
    with create_files(files):
        if workspace:
            _add_members(root, [base / name for name in names.values()])
    _lock_dependencies(base / names["shaders"], job)
    paths = tuple(sorted(files))
    return CreatedProject(root=root, new_workspace=not workspace, spirv_std=requirement, files=paths, **names)


def _derive_crate_names(directory: Path, workspace: Workspace) -> dict[str, str]:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", directory.name):
        hint = "use letters, digits, `-` and `_`, and start with a letter"
        raise InputError(f"`{directory.name}` is not a valid crate name", hint=hint)
    names = {"shaders": directory.name, "shared": f"{directory.name}-shared", "host": f"{directory.name}-host"}
    existing_crates = {normalize_name(crate.name): crate.path for crate in workspace.crates}
    for name in names.values():
        require_empty_directory(directory.with_name(name))
        if path := existing_crates.get(normalize_name(name)):
            raise InputError(f"{path}: a crate named `{name}` already exists", hint="choose another name")
    return names


def _get_default_requirement(job: Job) -> str:
    return f'"={next(iter(list_runnable_releases(job)), LATEST_RELEASE).version}"'


def _find_spirv_std_requirement(workspace: Workspace, crate_directory: Path) -> str | None:
    """Reuse the workspace's spirv-std, because a second version would require a second compiler."""
    if SPIRV_STD in get_subtable(read_manifest(workspace.root / MANIFEST_NAME), "workspace", "dependencies"):
        return "{ workspace = true }"
    members = (crate for crate in workspace.crates if crate.workspace_root == workspace.root)
    dependencies = (dependency for crate in members for dependency in crate.dependencies)
    spirv_std = next((dependency for dependency in dependencies if dependency.package == SPIRV_STD), None)
    if spirv_std is None:
        return None
    if spirv_std.version and not (spirv_std.git or spirv_std.path):
        return tomlkit.string(spirv_std.version).as_string()
    keys: TomlTable = {"version": spirv_std.version}
    if spirv_std.git:
        keys |= {"git": spirv_std.git, **dict([spirv_std.git_reference] if spirv_std.git_reference else [])}
    elif spirv_std.path:
        keys["path"] = Path(os.path.relpath(spirv_std.path, crate_directory)).as_posix()
    table = tomlkit.inline_table()
    table.update({key: value for key, value in keys.items() if value})
    return table.as_string()


def _render_templates(kind: TemplateKind, names: dict[str, str], requirement: str) -> dict[str, bytes]:
    values = {role.upper(): name for role, name in names.items()}
    values |= {"SPIRV_STD": requirement, "MODULE": assign_module_names([names["shaders"]])[0]}
    files = {}
    for directory in (_TEMPLATE_DIRECTORY / "all", _TEMPLATE_DIRECTORY / kind):
        for template in filter(Path.is_file, directory.rglob("*")):
            role, _, relative_path = template.relative_to(directory).as_posix().partition("/")
            text = re.sub(r"@([A-Z_]+)@", lambda match: values[match[1]], read_text(template))
            files[f"{names[role]}/{relative_path.removesuffix('.in')}"] = text.encode()
    return files


def _add_members(root: Path, directories: list[Path]) -> None:
    manifest = root / MANIFEST_NAME
    text = read_text(manifest)
    # A tomlkit array preserves comments and formatting.
    members = tomlkit.parse(text)["workspace"].get("members", [])
    matches = {path for pattern in members if "*" in pattern for path in glob.glob(str(root / pattern))}  # noqa: PTH207
    if new_members := [path.relative_to(root).as_posix() for path in directories if str(path) not in matches]:
        members.extend(new_members)
        editor = TomlEditor(text)
        editor.set_values(("workspace",), {"members": members})
        replace_manifest(manifest, str(editor))


def _lock_dependencies(crate_directory: Path, job: Job) -> None:
    """Without a lockfile, `cargo run` could resolve versions that spirv-std does not compile with."""
    crate = next(
        crate for crate in scan_workspace(crate_directory, job.context).crates if crate.path == crate_directory
    )
    try:
        (sync_lockfile if get_lockfile_path(crate).exists() else create_lockfile)(crate, job)
    except (NotReadyError, InputError) as error:
        job.log(f"the crates are not in Cargo.lock yet, so run `rgpu-tui doctor` first: {error.message}", notice=True)
