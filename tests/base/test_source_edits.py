import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgpu_core.base.diagnostics import Location, SourceEdit
from rgpu_core.base.errors import InputError
from rgpu_core.base.source_edits import apply_source_fix, create_source_fix
from rgpu_core.compile.explanations.linker_errors import get_function_name
from rgpu_core.compile.explanations.sources import RustFile

SOURCE = b"let a = 1;\n"


def test_fix_edits_target_of_symbolic_link_and_keeps_mode(tmp_path):
    path, link = tmp_path / "lib.rs", tmp_path / "link.rs"
    path.write_bytes(SOURCE)
    path.chmod(0o640)
    link.symlink_to(path)
    apply_source_fix(create_source_fix("title", str(link), SOURCE, [SourceEdit(8, 9, "22"), SourceEdit(4, 4, "mut ")]))
    assert (path.read_bytes(), path.stat().st_mode & 0o777, link.is_symlink()) == (b"let mut a = 22;\n", 0o640, True)


def test_fix_refuses_changed_file(tmp_path):
    path = tmp_path / "lib.rs"
    path.write_bytes(b"let b = 1;\n")
    with pytest.raises(InputError, match=r"lib\.rs: the file has changed"):
        apply_source_fix(create_source_fix("title", str(path), SOURCE, [SourceEdit(4, 4, "mut ")]))
    assert path.read_bytes() == b"let b = 1;\n"


@pytest.mark.parametrize("ranges", [[], [(0, 5), (4, 6)], [(4, 4), (4, 4)], [(10, 12)]])
def test_empty_overlapping_or_out_of_range_edits_give_no_fix(ranges):
    edits = [SourceEdit(start, end, str(index)) for index, (start, end) in enumerate(ranges)]
    assert create_source_fix("title", "lib.rs", SOURCE, edits) is None


@pytest.mark.parametrize(
    "path", ["gpu::walk", "<gpu::Tree<u32>>::walk::<fn() -> u32>", "gpu::walk::{closure#0}", "self.left.walk"]
)
def test_function_name_is_last_segment(path):
    assert get_function_name(path) == "walk"


@given(st.binary(max_size=60), st.integers(0, 9), st.integers(0, 70))
def test_any_location_in_any_bytes_has_node(data, line, column):
    file = RustFile("lib.rs", data)
    node = file.find_node(Location("lib.rs", line, column))
    assert 1 <= file.get_location(node).line <= data.count(b"\n") + 1
