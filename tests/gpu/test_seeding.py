"""Seeded buffer contents, and the mapping from offsets to fields."""

import struct
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from rgpu_core.gpu.fields import BufferField, find_field, find_runtime_array
from rgpu_core.gpu.seeding import BufferGenerator
from rgpu_core.inspect.model import StructMember, TypeLayout

F32, U32, U8 = TypeLayout(type="f32", size=4), TypeLayout(type="u32", size=4), TypeLayout(type="u8", size=1)


def create_struct(*declarations):
    members = tuple(StructMember(name=name, offset=offset, layout=layout) for name, offset, layout in declarations)
    return TypeLayout(type="S", size=members[-1].offset + members[-1].layout.size, members=members)


def create_array(element, stride, length=0):
    return TypeLayout(type="[_]", size=stride * length, stride=stride, element=element)


def generate_bytes(layout, size, seed=0, max_integer=None):
    return BufferGenerator(str(seed), max_integer).generate_bytes(layout, size)


ITEM = create_struct(
    ("flag", 0, U8),
    ("position", 16, TypeLayout(type="vec3<f32>", size=12)),
    ("rotation", 32, TypeLayout(type="mat2x2<f32>", size=16, stride=8)),
    ("weights", 48, create_array(F32, 4, 2)),
)
BLOCK = create_struct(("count", 0, U32), ("items", 16, create_array(ITEM, 64)))


def test_offset_maps_to_field_path():
    item_offset = 16 + 64
    assert find_runtime_array(BLOCK) == (16, 64)
    assert find_runtime_array(ITEM) is None
    offsets = (3, 4, *(item_offset + offset for offset in (0, 21, 40, 55, 56)))
    assert [find_field(BLOCK, offset) for offset in offsets] == [
        BufferField(".count", "u32", 0),
        BufferField(".count (padding)", "u8", 4),
        BufferField(".items[1].flag", "u8", item_offset),
        BufferField(".items[1].position.y", "f32", item_offset + 20),
        BufferField(".items[1].rotation[1][0]", "f32", item_offset + 40),
        BufferField(".items[1].weights[1]", "f32", item_offset + 52),
        BufferField(".items[1] (padding)", "u8", item_offset + 56),
    ]


@given(st.integers(0, 2**32), st.integers(1, 40))
def test_floats_are_in_unit_range_and_padding_is_zero(seed, length):
    data = generate_bytes(BLOCK, 16 + 64 * length, seed)
    assert data == generate_bytes(BLOCK, len(data), seed) != generate_bytes(BLOCK, len(data), seed + 1)
    assert data[4:16] == bytes(12)
    for _, *values in struct.iter_unpack("<B15s3f4s6f8s", data[16:]):
        assert all(0 < abs(value) <= 1 if isinstance(value, float) else not any(value) for value in values)


def test_arrays_contain_boundary_values_and_uniform_integers_are_bounded():
    values = set(memoryview(generate_bytes(create_array(TypeLayout(type="u64", size=8), 8), 8 * 4096)).cast("Q"))
    assert {0, 1, 2**32 - 1, 2**32, 2**63, 2**64 - 1} <= values
    assert len(values) > 3000
    uniform_layout = create_struct(("count", 0, U32), ("byte", 4, U8))
    count, byte = struct.unpack("<IB3x", generate_bytes(uniform_layout, 8, max_integer=1000))
    assert 500 <= count <= 1000
    assert 0 < byte < 128


@given(st.integers(0, 1000))
def test_field_contains_the_queried_offset(offset):
    field = find_field(BLOCK, offset)
    assert field.offset <= offset < field.end_offset


def test_invalid_layout_generates_the_requested_size():
    """Files are verified without validation, so members may overlap and elements may exceed their stride."""
    vector = TypeLayout(type="vec4<f32>", size=16)
    layouts = [
        create_array(vector, 6),
        create_array(create_array(U32, 4, 1 << 30), 8),
        create_struct(("a", 60, vector), ("b", 0, U8)),
    ]
    assert [len(generate_bytes(layout, 64)) for layout in layouts] == [64, 64, 64]


def test_chunk_size_does_not_change_the_content(monkeypatch):
    expected = generate_bytes(create_array(U32, 4), 100)
    monkeypatch.setattr("rgpu_core.gpu.seeding._MAX_CHUNK_BYTES", 16)
    assert generate_bytes(create_array(U32, 4), 100) == expected


def test_long_array_is_generated_with_little_extra_memory():
    size = 16 + 64 * 500_000
    tracemalloc.start()
    data = generate_bytes(BLOCK, size)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(data) == size
    assert peak_bytes < 1.3 * size
    assert all(0 < abs(value) <= 1 for value in struct.unpack_from("<3f", data, size - 48))
