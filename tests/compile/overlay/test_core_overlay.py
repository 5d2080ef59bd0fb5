"""Tests the overlay with the real sources of `core` and the real compiler."""

import shutil
from pathlib import Path

import pytest
from msgspec import structs

from rgpu_core.base.diagnostics import Diagnostic, Location
from rgpu_core.base.errors import BuildError
from rgpu_core.base.job import Job
from rgpu_core.compile.overlay.source_copy import CoreOverlay
from rgpu_core.settings.model import Variant
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.toolchain.provision import provision_compiler, provision_version
from rgpu_core.workspace.scan import scan_workspace
from tests.link.helpers import create_link_options
from tests.rust_corpus.harness import link_snippets, read_snippets, write_shader_crate
from tests.support import (
    RUST_GPU_VERSION,
    bind_toolchain,
    compile_base_module,
    requires_main_release,
    snapshot_directory,
)

pytestmark = [pytest.mark.compiler, requires_main_release]

CORE_DIRECTORY = "lib/rustlib/src/rust/library/core/src"
SNIPPETS, _ = read_snippets("snippets.txt")


@pytest.fixture
def toolchain(tmp_path, monkeypatch):
    """A toolchain whose `core` has only the two integer macros, with an empty cache."""
    original_toolchain = provision_version(RUST_GPU_VERSION, bind_toolchain()).toolchain
    for name in ("lib.rs", "num/uint_macros.rs", "num/int_macros.rs"):
        (tmp_path / "sysroot" / CORE_DIRECTORY / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original_toolchain.sysroot / CORE_DIRECTORY / name, tmp_path / "sysroot" / CORE_DIRECTORY / name)
    monkeypatch.setenv("RGPU_CACHE_DIR", str(tmp_path / "cache"))
    return structs.replace(original_toolchain, sysroot=tmp_path / "sysroot")


def compile_snippets(directory, names, **options):
    job = bind_toolchain()
    (crate,) = scan_workspace(
        write_shader_crate(directory, {name: SNIPPETS[name] for name in names}), job.context
    ).crates
    variant = Variant(link=create_link_options(auto=True, **options))
    return compile_base_module(crate, variant, provision_compiler(crate, job), job)


def test_every_item_is_found_in_the_supported_toolchain(events):
    CoreOverlay(provision_version(RUST_GPU_VERSION, bind_toolchain()).toolchain, Job(events.append)).ensure_copy()
    assert [event for event in events if "overlay:" in str(event)] == []


def test_missing_item_is_logged_and_the_toolchain_is_unchanged(toolchain, job, events):
    snapshot = snapshot_directory(toolchain.sysroot)
    directory = CoreOverlay(toolchain, job).ensure_copy()
    assert "intrinsics::saturating_add" not in (directory / "src/num/uint_macros.rs").read_text()
    assert snapshot_directory(toolchain.sysroot) == snapshot
    assert any("`hint.rs > fn select_unpredictable` is unchanged" in str(event) for event in events)


def test_replacement_with_a_compile_error_is_excluded_from_later_copies(toolchain, job, events):
    overlay, path = CoreOverlay(toolchain, job), toolchain.sysroot / CORE_DIRECTORY / "num/uint_macros.rs"
    overlay.ensure_copy()
    line = path.read_text().partition("intrinsics::saturating_add")[0].count("\n") + 1
    error = Diagnostic(level="error", message="no method", location=Location(str(path), line), crate="core")
    assert not overlay.exclude_failed_items([structs.replace(error, crate="shaders")])
    assert overlay.exclude_failed_items([error])
    patched_source = (CoreOverlay(toolchain, job).ensure_copy() / "src/num/uint_macros.rs").read_text()
    assert ("intrinsics::saturating_add" in patched_source, "intrinsics::saturating_sub" in patched_source) == (
        True,
        False,
    )
    assert any("the replacement does not compile" in str(event) for event in events)


def test_source_lines_name_the_toolchain_and_not_the_copy(tmp_path):
    base_module = compile_snippets(tmp_path, ["range_inclusive_contains"])
    strings = ModuleIndex(Module.from_file(base_module.path)).strings.values()
    (file,) = (text for text in strings if text.endswith("range.rs"))
    assert "self.start <= *item && if" not in Path(file).read_text()
    assert base_module.find_source_root(file).kind == "core"


def test_unaffected_code_has_upstreams_bytes_and_other_code_has_its_errors(tmp_path, tools):
    """`int_midpoint` reaches a replaced body that falls back to the original."""
    names = [
        "int_midpoint",
        "int_ilog2",
        "range_step_by",
        "range_contains",
        "option_struct",
        "enum_payload",
        "mem_swap",
    ]
    names += ["array_nested", "buffer_index_loop", "cmp_tuple_cmp", "vec_try_normalize", "mat4_inverse", "quat_slerp"]
    overlay_modules, upstream_modules = (
        link_snippets(compile_snippets(tmp_path, names, repair=repair), tools) for repair in (True, False)
    )
    assert [name for name in names if overlay_modules[name] != upstream_modules[name]] == []
    for name, message in [("int_saturating_sub", "not implemented yet"), ("slice_argument", "cannot cast between")]:
        with pytest.raises(BuildError) as error_info:
            compile_snippets(tmp_path, [name], repair=False)
        assert message in error_info.value.diagnostics[0].message
