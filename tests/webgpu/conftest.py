import functools

import pytest

from tests.link.differential import MANIFEST
from tests.link.helpers import compile_shader_crate, create_linker, link_single_module
from tests.support import write_files
from tests.webgpu import rust_cases
from tests.webgpu.implementations import WEBGPU_OPTIONS


@pytest.fixture(scope="session")
def corpus_base_module(tmp_path_factory):
    """All the Rust cases, compiled as one crate."""
    source = rust_cases.PRELUDE + "\n".join(rust_cases.generate_sources().values())
    directory = write_files(tmp_path_factory.mktemp("webgpu"), {"Cargo.toml": MANIFEST, "src/lib.rs": source})
    base_module, _ = compile_shader_crate(directory)
    return base_module


@pytest.fixture(scope="session")
def link_case(corpus_base_module, tools):
    """A function that links one Rust case for `webgpu`. It allows every capability, so that the check decides."""
    linker = create_linker(corpus_base_module)

    @functools.cache
    def link_entry_point(name, target="vulkan1.1", **options):
        return link_single_module(linker, tools, target=target, entry_points=[name], **WEBGPU_OPTIONS | options)

    return link_entry_point
