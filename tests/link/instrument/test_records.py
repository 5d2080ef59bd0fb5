"""Runs instrumented modules on lavapipe. The expected records follow from the sources in `kernels`."""

import shutil
from pathlib import Path

import pytest

from rgpu_core import Job, RunModule, RunSession, Workbench, reflect_module
from rgpu_core.gpu.configuration import parse_run_configuration
from rgpu_core.link.instrument.record_printf_calls import record_printf_calls
from rgpu_core.link.instrument.records import MAX_PRINTS
from rgpu_core.link.linker import Linker
from rgpu_core.settings.model import LinkOptions
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from tests.app.driver import find_line_number
from tests.support import MAIN_VERSION, RUST_GPU_VERSION, TOOLCHAIN, write_files

both_variants = pytest.mark.parametrize("variant", ["native", "polyfilled"])


class RecordedCrate:
    def __init__(self, directory, device):
        self.directory, self.session = directory, RunSession(device)
        workbench, job = Workbench(directory, toolchain=TOOLCHAIN), Job(consent=True)
        result = workbench.build(job=job)
        result.raise_for_errors()
        self.builds = {build.variant.name: build for build in result.variants}
        self.modules = {
            name: workbench.list_run_modules(build, job, instrumented=True) for name, build in self.builds.items()
        }

    def run_passes(self, variant, *passes, **table):
        self.session.load(self.modules[variant], parse_run_configuration("test", {"passes": list(passes), **table}))
        result = self.session.run_all_frames(Job())
        assert result.ok, result.message
        return result

    def locate_comment(self, comment):
        path = self.directory / "src/lib.rs"
        return str(path), find_line_number(path, f"// {comment}")


@pytest.fixture(scope="module")
def kernels(tmp_path_factory, lavapipe):
    directory = shutil.copytree(Path(__file__).with_name("kernels"), tmp_path_factory.mktemp("recorded") / "100% a")
    manifest_path = directory / "Cargo.toml"
    manifest_path.write_text(manifest_path.read_text().replace(MAIN_VERSION, RUST_GPU_VERSION))
    crate = RecordedCrate(directory, lavapipe)
    with crate.session:
        yield crate


def summarize_panics(result):
    return {(item.message, (item.file, item.line), item.count, item.invocation) for item in result.records.panics}


@pytest.mark.compiler
class TestRust:
    @both_variants
    def test_panic_has_its_values_line_count_and_lowest_invocation(self, kernels, variant):
        inputs = {"values": {"length": 80_000}}
        result = kernels.run_passes(variant, {"compute": "index_table", "workgroups": 10_000}, inputs=inputs)
        message = "index out of bounds: the len is 5 but the index is 5"
        assert summarize_panics(result) == {(message, kernels.locate_comment("table"), 80_000 - 5, (5, 0, 0))}
        assert result.buffers["values"].decode()[:5] == [1, 2, 3, 5, 8]

    @both_variants
    def test_panic_in_a_dependency_is_located_in_user_code(self, kernels, variant):
        result = kernels.run_passes(variant, {"compute": "fail_checks", "workgroups": 1})
        assert summarize_panics(result) == {
            ("100% of 0 at -1\nis 0.1", kernels.locate_comment("explicit"), 4, (0, 1, 1)),
            ("called `Option::unwrap()` on a `None` value", kernels.locate_comment("unwrap"), 3, (0, 0, 0)),
            ("attempt to divide by zero", kernels.locate_comment("glam"), 3, (3, 0, 0)),
        }

    def test_counts_add_up_over_frames_and_a_correct_run_has_no_records(self, kernels):
        (panic,) = kernels.run_passes("native", {"compute": "index_table", "workgroups": 1}, frames=4).records.panics
        assert panic.count == 4 * 3
        assert not kernels.run_passes("native", {"fragment": "shade"}, size=[4, 4]).records.panics

    @both_variants
    def test_panicking_fragments_are_magenta(self, kernels, variant):
        result = kernels.run_passes(variant, {"fragment": "shade"}, size=[7, 3])
        message = "index out of bounds: the len is 4 but the index is 4"
        assert summarize_panics(result) == {(message, kernels.locate_comment("levels"), 3 * 3, (4, 0))}
        assert result.image.pixels == bytes.fromhex("000000ff 00ff00ff" * 2 + "ff00ffff" * 3) * 3

    @both_variants
    def test_prints_are_ordered_by_invocation(self, kernels, variant):
        records = kernels.run_passes(variant, {"compute": "print_values", "workgroups": 1}).records
        values, high = kernels.locate_comment("values"), kernels.locate_comment("high")
        assert [(item.text, (item.file, item.line), item.invocation) for item in records.prints] == [
            ("0 -7 0.00, 0.25 5%", values, (0, 0, 0)),
            ("high f", high, (0, 0, 0)),
            ("1 -7 1.00, 0.25 5%", values, (1, 0, 0)),
            ("high 1e", high, (1, 0, 0)),
        ]
        assert not records.is_full

    @both_variants
    def test_print_of_64_bits(self, kernels, variant):
        (item,) = kernels.run_passes(variant, {"compute": "wide_print", "workgroups": 1}).records.prints
        assert item.text == f"{0x123456789ABCDEF0} 123456789abcdef0"

    def test_written_polyfilled_module_prints_the_same_64_bit_value(self, kernels):
        build = kernels.builds["polyfilled"]
        index = ModuleIndex(Module.from_bytes(build.modules[0].data, "polyfilled"))
        module, recorder = record_printf_calls(index, build.base_modules[0], (0, 9))
        # Pruning adds the recorder's built-ins to the interfaces.
        (linked_module,) = Linker(module.to_bytes(), "polyfilled").link(LinkOptions(auto=True), None, Job())
        kernels.modules["written"] = [
            RunModule(linked_module.data, reflect_module(Module.from_bytes(linked_module.data, "")), recorder=recorder)
        ]
        (item,) = kernels.run_passes("written", {"compute": "wide_print", "workgroups": 1}).records.prints
        decimal, hexadecimal = item.text.split()
        assert int(decimal) == int(hexadecimal, 16) == 0x123456789ABCDEF0

    def test_full_buffer_counts_the_dropped_prints_and_keeps_panics(self, kernels):
        passes = {"compute": "print_values", "workgroups": 5000}, {"compute": "index_table", "workgroups": 1}
        records = kernels.run_passes("native", *passes).records
        assert (len(records.prints), records.dropped_print_count) == (MAX_PRINTS, 4 * 5000 - MAX_PRINTS)
        assert [panic.count for panic in records.panics] == [3]

    @both_variants
    def test_written_module_is_not_instrumented(self, kernels, variant):
        (module,), (instrumented_module,) = kernels.builds[variant].modules, kernels.modules[variant]
        assert module.path.read_bytes() == module.data != instrumented_module.data
        assert instrumented_module.recorder.slot not in {binding.slot for binding in module.info.bindings}
        assert ("Int64" in instrumented_module.info.capabilities) == (variant == "native")


def test_glsl_stages_of_one_draw_have_separate_buffers(tmp_path, lavapipe, tools):
    header = "#version 460\n#extension GL_EXT_debug_printf : require\n"
    files = {
        "Cargo.toml": '[package]\nname = "glsl"\nversion = "0.1.0"\n[package.metadata.rgpu]\n'
        'target = "vulkan1.0"\nrules = ["glsl"]\nsources = ["*.vert", "*.frag"]\n[workspace]\n',
        "src/lib.rs": "",
        "a.vert": header + 'void main() { debugPrintfEXT("vertex %d", gl_VertexIndex);\n'
        "gl_Position = vec4(gl_VertexIndex % 2 * 4 - 1, gl_VertexIndex / 2 * 4 - 1, 0, 1); }",
        "a.frag": header + "layout(location = 0) out vec4 color;\n"
        'void main() { color = vec4(1); debugPrintfEXT("%1.1v2f", gl_FragCoord.xy); }',
    }
    crate = RecordedCrate(write_files(tmp_path, files), lavapipe)
    with crate.session:
        records = crate.run_passes("default", {"vertex": "a.vert", "fragment": "a.frag"}, size=[2, 1]).records
    assert {(item.text, item.invocation) for item in records.prints} == {
        *((f"vertex {index}", (index, 0)) for index in range(3)),
        ("0.5, 0.5", (0, 0)),
        ("1.5, 0.5", (1, 0)),
    }
