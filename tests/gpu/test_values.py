"""Typed values, their comparison, and the editing of run configurations."""

import math
import struct

import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from rgpu_core.base.errors import InputError
from rgpu_core.gpu.buffer_comparison import ScalarMismatch, Tolerance, find_mismatch, select_reference
from rgpu_core.gpu.configuration import (
    RunConfiguration,
    override_input,
    parse_run_configuration,
    read_run_configurations,
)
from rgpu_core.gpu.configuration_editing import save_run_configuration
from rgpu_core.gpu.values import BufferValue, ValueMismatchError, create_value_type, write_value
from rgpu_core.gpu.verification import EntryPointComparison, ModuleRun
from rgpu_core.inspect.model import TypeLayout
from rgpu_core.workspace.scan import scan_workspace
from rgpu_tui.result_formatting import format_time_ratio
from tests.gpu.test_seeding import BLOCK, F32, ITEM, create_array, generate_bytes
from tests.support import write_files

KEYS = st.sampled_from(
    ["count", "items", "flag", "position", "size", "passes", "compute", "inputs", "expect", "values", "file", "bind"]
)
TOML_VALUES = st.recursive(
    st.integers(-2, 2**65) | st.floats() | st.booleans() | st.text(max_size=3) | st.dates(),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=3),
)
MANIFEST = """\
[package]
name = "shaders" # the name

[package.metadata.rgpu.runs.first]
# A comment in the table.
frames = 3 # three
time = 2.0
inputs.level = 1
passes = [{ compute = "main" }]
"""


def test_value_is_written_at_the_offsets_of_its_layout():
    value = {"FLAG": 7, "position": [1, 2, 3], "rotation": [[4, 5], [6, 7]], "weights": [0.1, -8]}
    write_value(create_value_type(ITEM), value, data := bytearray(56))
    assert data == struct.pack("<B15x3f4x6f", 7, 1, 2, 3, 4, 5, 6, 7, 0.1, -8)
    assert BufferValue("item", ITEM, bytes(data)).decode()["weights"] == [0.1, -8]


def test_row_major_matrix_is_given_by_columns():
    matrix = TypeLayout(type="mat3x2<f32>", size=32, stride=16, row_major=True)
    write_value(create_value_type(matrix), [[1, 2], [3, 4], [5, 6]], data := bytearray(32))
    assert struct.unpack("<8f", data) == (1, 3, 5, 0, 2, 4, 6, 0)


@given(st.integers(0, 2**32), st.integers(0, 5))
def test_decoded_value_encodes_to_the_same_bytes(seed, length):
    data = generate_bytes(BLOCK, 16 + 64 * length, seed)
    write_value(create_value_type(BLOCK), BufferValue("block", BLOCK, data).decode(), copy := bytearray(len(data)))
    assert copy == data


@given(TOML_VALUES)
def test_arbitrary_value_is_accepted_or_reported(value):
    try:
        write_value(create_value_type(BLOCK), value, data := bytearray(80))
    except ValueMismatchError as error:
        assert "expected" in error.message
    assert len(data) == 80
    try:
        assert parse_run_configuration("name", value).name == "name"
    except InputError as error:
        assert "$" not in error.message


@given(st.text("ab.=[]{}1\"' \n", max_size=12))
def test_arbitrary_assignment_is_accepted_or_reported(text):
    try:
        assert override_input(RunConfiguration(name="name"), text).inputs
    except InputError as error:
        assert "expected" in error.message


def test_array_of_structs_is_a_table():
    buffer = BufferValue("items", create_array(ITEM, 64), struct.pack("<64xB15x3f36x", 9, 1, 2, 3))
    assert (buffer.row_count, buffer.list_columns()) == (2, ["flag", "position", "rotation", "weights"])
    assert buffer.read_rows(1, 5) == [[9, [1, 2, 3], [[0, 0], [0, 0]], [0, 0]]]


@pytest.mark.parametrize(
    ("expected", "actual", "is_equal"),
    [
        (1000, 1000.9, True),
        (1000, 1001.1, False),
        (0, 0.0009, True),
        (0, 0.0011, False),
        (math.nan, -math.nan, True),
        (math.nan, 0, False),
        (math.inf, 1e38, False),
        (math.inf, -math.inf, False),
    ],
)
def test_float_tolerance(expected, actual, is_equal):
    buffers = (struct.pack("<2f", 5, value) for value in (expected, actual))
    mismatch = find_mismatch(create_array(F32, 4), *buffers, Tolerance(absolute=1e-3, relative=1e-3))
    assert mismatch == (None if is_equal else ScalarMismatch(4, 1, 4))


def test_comparison_ignores_padding_and_is_exact_for_wide_integers():
    layout, tolerance = (
        create_array(TypeLayout(type="i64", size=8), 16),
        Tolerance(absolute=1, applies_to_integers=True),
    )
    expected = struct.pack("<6q", 2**62, 0, 2**62, 0, -(2**63), 0)
    actual = struct.pack("<6q", 2**62 + 1, 5, 2**62 + 2, 5, 2**63 - 1, 5)
    assert find_mismatch(layout, expected, actual, tolerance) == ScalarMismatch(16, 2, 16)


@pytest.mark.parametrize(("outputs", "expected_index"), [("abb", 1), ("aab", 0), ("ab", 0), ("abcc", 2), ("a", 0)])
def test_reference_is_the_first_of_the_largest_group(outputs, expected_index):
    assert select_reference(range(len(outputs)), lambda left, right: outputs[left] == outputs[right]) == expected_index


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [((20, 21, 22, 23), "2.00×"), ((12, 21, 22, 23), "within noise"), ((20, 21, 22), "too few runs")],
)
def test_time_ratio_requires_disjoint_ranges(seconds, expected):
    reference = ModuleRun(name="a", status="ok", reference=True, seconds=(9, 10, 11, 12), median_seconds=10.5)
    run = ModuleRun(name="b", status="ok", seconds=seconds, median_seconds=21)
    comparison = EntryPointComparison(
        entry_point="main", status="equal", summary="", workgroups=(1, 1, 1), changed_bytes=1, runs=(run, reference)
    )
    assert format_time_ratio(run, comparison) == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_saved_configuration_reads_back_and_keeps_comments(tmp_path, context, newline):
    write_files(tmp_path, {"Cargo.toml": MANIFEST.replace("\n", newline), "src/lib.rs": ""})

    def read_crate():
        return scan_workspace(tmp_path, context).get_crate("shaders")

    first_configuration = replace(
        override_input(read_run_configurations(read_crate())["first"], "params.seed=7"), time=0
    )
    passes = [{"compute": "a::b", "once": True}, {"fragment": "c", "bind": {"x": "y"}}]
    table = {"size": [3, 4], "passes": passes, "inputs": {"key": 2**64 - 1}, "expect": {"x": [1.5]}}
    second_configuration = override_input(
        parse_run_configuration("draw::main", table), f"albedo.file='{tmp_path / 'a/b.png'}'"
    )
    for configuration in (first_configuration, second_configuration):
        save_run_configuration(read_crate(), configuration)
    text = (tmp_path / "Cargo.toml").read_bytes().decode()
    assert tomli.loads(text)["package"]["metadata"]["rgpu"]["runs"] == {
        "first": {"frames": 3, "inputs": {"level": 1, "params": {"seed": 7}}, "passes": [{"compute": "main"}]},
        "draw::main": table
        | {"inputs": {"key": str(2**64 - 1), "albedo": {"file": "a/b.png"}}, "expect": {"x": {"values": [1.5]}}},
    }
    assert all(comment in text for comment in ("# the name", "# A comment in the table.", "# three"))
    assert text.count("\n") == text.count(newline)
