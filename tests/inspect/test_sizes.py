from pathlib import Path

import pytest

from rgpu_core.inspect.diff import compute_diff
from rgpu_core.inspect.origins import OriginResolver
from rgpu_core.inspect.sizes import SIZE_VIEWS, measure_sizes, select_largest_rows, sum_size_reports
from rgpu_core.inspect.source_map import SourceMap
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.operands import encode_string
from tests.compile.helpers import (
    SPIRV_STD,
    Project,
    create_library_source,
    create_shader_source,
    format_path_dependencies,
)
from tests.inspect.helpers import link_with_source_map
from tests.spirv.helpers import create_module


def get_sizes_by_name(rows):
    return {row.name: row.bytes for row in rows}


def assert_views_sum_to(sizes, total):
    assert [sum(row.bytes for row in getattr(sizes, view)) for view in SIZE_VIEWS] == [total] * len(SIZE_VIEWS)
    assert sizes.total == total


def test_corpus_rows_sum_to_file_size(reflect_corpus):
    for path in reflect_corpus.rglob("*.spv"):
        assert_views_sum_to(measure_sizes(SourceMap(ModuleIndex(Module.from_file(path)))), path.stat().st_size)


def test_rows_sum_to_file_size_with_debug_information(demo_reflection):
    sizes = measure_sizes(SourceMap(demo_reflection.index))
    assert_views_sum_to(sizes, demo_reflection.base_module.path.stat().st_size)
    assert "common::Random::next_bits" in get_sizes_by_name(sizes.functions)


def test_inlined_functions_have_separate_rows(demo_linked):
    source_map, snapshot = demo_linked
    sizes = snapshot.sizes
    assert len(source_map.index.functions) == len(source_map.index.entry_points)
    assert_views_sum_to(sizes, len(source_map.index.module.to_bytes()))
    assert {"shaders::advance", "common::Particle::advance", "shaders::draw::vertex"} <= get_sizes_by_name(
        sizes.functions
    ).keys()
    assert any(row.name.startswith("core::ops::arith") for row in sizes.functions)
    assert {"shaders", "common", "core", "glam"} <= get_sizes_by_name(sizes.crates).keys()
    assert not any("estimates" in note for note in sizes.notes)
    row = next(row for row in sizes.lines if row.name.startswith("common/src/lib.rs:"))
    assert row.source == Path(row.location.file).read_text().splitlines()[row.location.line - 1].strip()


def test_parent_row_equals_sum_of_children(demo_linked):
    sizes = demo_linked[1].sizes
    for rows, children in ((sizes.crates, sizes.functions), (sizes.functions, sizes.lines)):
        for row in (row for row in rows if row.name != "(declarations)"):
            assert row.bytes == sum(child.bytes for child in children if child.parent == row.name)


def test_polyfill_code_has_separate_row(demo_reflection, tools):
    _, snapshot = link_with_source_map(demo_reflection.base_module, tools, polyfills=frozenset({"int64"}))
    assert (
        get_sizes_by_name(snapshot.sizes.functions)["(polyfill int64)"]
        == get_sizes_by_name(snapshot.sizes.crates)["(polyfill int64)"]
        > 0
    )
    assert not any("estimates" in note for note in snapshot.sizes.notes)


def test_mismatched_debug_build_is_noted_as_estimate(demo_linked, demo_reflection):
    index = demo_linked[0].index
    sizes = measure_sizes(SourceMap(index, demo_reflection.index, demo_reflection.base_module))
    assert_views_sum_to(sizes, index.module.byte_size)
    assert any("estimates" in note for note in sizes.notes)


def test_missing_line_information_is_noted(demo_linked):
    sizes = measure_sizes(SourceMap(demo_linked[0].index))
    assert get_sizes_by_name(sizes.functions)["spawn"] == get_sizes_by_name(sizes.entry_points)["spawn"]
    assert "no source lines" in sizes.notes[0]


def test_truncated_and_summed_views_preserve_total(demo_linked):
    sizes = demo_linked[1].sizes
    largest_rows = select_largest_rows(sizes.lines, 5)
    assert (len(largest_rows), largest_rows[-1].name) == (5, f"({len(sizes.lines) - 4} others)")
    assert sum(row.bytes for row in largest_rows) == sizes.total
    assert_views_sum_to(sum_size_reports([sizes, sizes]), 2 * sizes.total)


SOURCE = """\
pub mod inner {
    impl<T: Into<u32>> core::ops::Add<T> for &Pair<T> {
        fn add(self) {
            in_method
        }
    }
}
pub fn free() {
    in_function
}
impl u64 {
    uint_impl! {
"""


@pytest.mark.parametrize(
    ("line", "function"),
    [(4, "my_lib::ops::inner::Pair::add"), (9, "my_lib::ops::free"), (12, "my_lib::ops::u64::uint_impl!")],
)
def test_line_resolves_to_enclosing_function(line, function):
    file = (Op.String, 1, *encode_string("C:\\registry\\my-lib-1.2.0\\src\\ops\\mod.rs"))
    origin = OriginResolver(
        ModuleIndex(create_module(file, (Op.Source, 0, 0, 1, *encode_string(SOURCE)))), None
    ).resolve_origin((Op.Line, 1, line, 0))
    assert (origin.crate, origin.function, origin.label) == ("my-lib", function, f"my-lib/src/ops/mod.rs:{line}")


@pytest.mark.compiler
def test_new_function_changes_only_its_row(tmp_path, tools):
    scramble = "#[inline]\npub fn scramble(x: u32) -> u32 {\n    let y = x ^ (x >> 7);\n    y ^ (y << 7)\n}\n"
    project = Project(tmp_path / "workspace")
    project.add_crate("common", create_library_source(7, scramble))
    project.add_crate(
        "gpu", create_shader_source("*out ^ common::VALUE"), SPIRV_STD + format_path_dependencies("common")
    )
    _, original_snapshot = link_with_source_map(project.build(), tools)
    project.add_crate(
        "gpu",
        create_shader_source("common::scramble(*out ^ common::VALUE)"),
        SPIRV_STD + format_path_dependencies("common"),
    )
    _, edited_snapshot = link_with_source_map(project.build(), tools)

    # Two shifts and two XORs, of five words each.
    assert get_sizes_by_name(edited_snapshot.sizes.functions)["common::scramble"] == 80
    diff = compute_diff(original_snapshot, edited_snapshot)
    assert [(row.name, row.status, row.delta) for row in diff.functions if row.name[0] != "("] == [
        ("common::scramble", "new", 80)
    ]
    assert sum(row.delta for row in diff.functions) == diff.delta
    assert not diff.interface
