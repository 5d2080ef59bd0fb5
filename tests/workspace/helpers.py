"""Builds and scans minimal workspaces."""

from rgpu_core.base.context import read_context
from rgpu_core.workspace.scan import scan_workspace
from tests.support import write_files

SHADER_SOURCE = "#![no_std]\nuse spirv_std::spirv;\n#[spirv(compute(threads(64)))]\npub fn main_cs() {}\n"
PROGRAM = "fn main() {}\n"


def format_manifest(name, tables=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{tables}\n'


def create_crate_files(directory, tables="", *, lib=None, main=None, build=None, name=None):
    """Return the files of a package in `directory`. `name` defaults to the directory name."""
    sources = {"src/lib.rs": lib, "src/main.rs": main, "build.rs": build}
    files = {"Cargo.toml": format_manifest(name or directory.rpartition("/")[2], tables), **sources}
    return {f"{directory}/{path}": text for path, text in files.items() if text is not None}


def format_dependencies(*names, table="dependencies"):
    return f"[{table}]\n" + "".join(f'{name} = {{ path = "../{name}" }}\n' for name in names)


def format_build_script(directory, calls=""):
    return f'fn main() {{ SpirvBuilder::new("{directory}", "spirv-unknown-vulkan1.1"){calls}.build().unwrap(); }}\n'


def scan_directory(directory):
    return scan_workspace(directory, read_context())


def scan_files(root, *crates, manifest='[workspace]\nmembers = ["*"]\nresolver = "2"\n'):
    files = {} if manifest is None else {"Cargo.toml": manifest}
    for crate_files in crates:
        files |= crate_files
    return scan_directory(write_files(root, files))


def get_roles(workspace):
    return {crate.name: " ".join(crate.roles) for crate in workspace.crates}


def list_default_build(workspace):
    return [crate.name for crate in workspace.crates if crate.in_default_build]
