"""Helpers that compile a crate, link a module and read its declarations with spirv-dis."""

import re
import shutil
from pathlib import Path

from rgpu_core.base.errors import BuildError
from rgpu_core.base.job import Job
from rgpu_core.link.linker import Linker
from rgpu_core.settings.model import CompileOptions, LinkOptions, Variant
from rgpu_core.spirv.targets import parse_target
from rgpu_core.toolchain.provision import provision_compiler
from rgpu_core.workspace.scan import scan_workspace
from tests.spirv.helpers import run_spirv_dis
from tests.support import MAIN_VERSION, RUST_GPU_VERSION, bind_toolchain, compile_base_module

GALLERY_DIRECTORY = Path(__file__).with_name("gallery")


def create_link_options(target="vulkan1.2", capabilities=(), entry_points=(), extensions=(), **options):
    """If `target` or `capabilities` is None, the input module's values apply."""
    return LinkOptions(
        target=target and parse_target(target),
        capabilities=None if capabilities is None else frozenset(capabilities),
        extensions=None if capabilities is None else frozenset(extensions),
        entry_points=tuple(entry_points),
        **options,
    )


def link_single_module(linker, tools, **options):
    (module,) = linker.link(create_link_options(**options), tools, Job())
    return module


def link_bytes(data, tools, target=None, capabilities=None, **options):
    return link_single_module(Linker(data, "input.spv"), tools, target=target, capabilities=capabilities, **options)


def create_linker(base_module):
    return Linker(base_module.path.read_bytes(), str(base_module.path), base_module)


def compile_shader_crate(directory, features=()):
    """Return the base module of the crate in `directory`, and the compiler that produced it."""
    job = bind_toolchain()
    crates = scan_workspace(directory, job.context).crates
    (crate,) = (crate for crate in crates if len(crates) == 1 or crate.path == directory)
    compiler = provision_compiler(crate, job)
    variant = Variant(link=create_link_options(auto=True), compile=CompileOptions(features=features))
    try:
        return compile_base_module(crate, variant, compiler, job), compiler
    except BuildError as error:
        error.add_note("\n".join(map(str, error.diagnostics)))
        raise


def compile_gallery(directory, features=()):
    shutil.copytree(GALLERY_DIRECTORY, directory, dirs_exist_ok=True)
    manifest_path = directory / "Cargo.toml"
    manifest_path.write_text(manifest_path.read_text().replace(MAIN_VERSION, RUST_GPU_VERSION))
    return compile_shader_crate(directory, features)


def read_declarations(tools, data):
    """Return the module's extensions and its capabilities other than Shader."""
    names = re.findall(r'^Op(?:Capability|Extension) "?(\w+)', run_spirv_dis(tools, data), re.MULTILINE)
    return set(names) - {"Shader"}
