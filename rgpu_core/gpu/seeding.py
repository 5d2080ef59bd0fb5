"""Generates seeded buffer contents by layout. Uniformly random bits would give NaNs and huge loop counts."""

from random import Random

from rgpu_core.gpu.fields import SCALAR_FORMATS, find_runtime_array, get_component_type
from rgpu_core.inspect.model import TypeLayout

_FLOAT_POOL_SIZE = 4096
# One integer in this many is a boundary value or a small value.
_BOUNDARY_VALUE_INTERVAL = 8
# A longer runtime array repeats, because generating a byte temporarily takes about 8.
_MAX_PERIOD_BYTES = 1 << 22
# `Random.randbytes` overflows at 256 MiB.
_MAX_CHUNK_BYTES = 1 << 26


class BufferGenerator:
    """`max_integer` bounds the integers of uniforms and push constants, which are usually lengths."""

    def __init__(self, seed: str, max_integer: int | None = None) -> None:
        self._random = Random(seed)
        self._max_integer = max_integer

    def generate_bytes(self, layout: TypeLayout | None, size: int) -> bytes:
        """Return `size` bytes. A trailing runtime array fills the remainder."""
        if not layout:
            return bytes(size)
        offset, stride = find_runtime_array(layout) or (size, 1)
        # With an odd element count, the period does not hide an index that wraps around at a power of two.
        period = (_MAX_PERIOD_BYTES // stride | 1) * stride
        head = memoryview(self._generate_values(layout, 1, min(size, offset + period)))
        repetitions, remainder = divmod(size - len(head), period)
        return b"".join((head, *[head[offset:]] * repetitions, head[offset : offset + remainder]))

    def _generate_values(self, layout: TypeLayout, count: int, stride: int) -> bytearray:
        """Return `count` values of `stride` bytes, generated field by field for speed. Excess bytes are dropped."""
        data = bytearray(count * stride)
        value_size = min(layout.size or stride, stride)
        if layout.members:
            for member in layout.members:
                is_last = member.offset + member.layout.size == layout.size
                size = stride - member.offset if is_last else min(member.layout.size, stride - member.offset)
                if size > 0:
                    fields = self._generate_values(member.layout, count, size)
                    _scatter_fields(data, stride, member.offset, fields, size)
        elif layout.element and layout.stride:
            if length := value_size // layout.stride:
                elements = self._generate_values(layout.element, count * length, layout.stride)
                _scatter_fields(data, stride, 0, elements, length * layout.stride)
        elif layout.size:
            scalar_type = get_component_type(layout)
            component_count, remainder = divmod(value_size, SCALAR_FORMATS[scalar_type].size)
            scalars = self._generate_scalars(scalar_type, count * component_count)
            _scatter_fields(data, stride, 0, scalars, value_size - remainder)
        return data

    def _generate_scalars(self, scalar_type: str, count: int) -> bytearray:
        random, pack, size = self._random, SCALAR_FORMATS[scalar_type].pack, SCALAR_FORMATS[scalar_type].size
        width = 8 * size
        if scalar_type.startswith("f"):
            minimum = 0.0 if self._max_integer else -1.0
            pool = [pack(random.uniform(minimum, 1.0)) for _ in range(min(count, _FLOAT_POOL_SIZE))]
            return bytearray().join(pool if count == len(pool) else random.choices(pool, k=count))
        if self._max_integer and width < 64:
            maximum = min(self._max_integer, (1 << width - 1) - 1)
            return bytearray().join(pack(random.randint((maximum + 1) // 2, maximum)) for _ in range(count))
        remaining_sizes = range(count * size, 0, -_MAX_CHUNK_BYTES)
        data = bytearray().join(random.randbytes(min(remaining, _MAX_CHUNK_BYTES)) for remaining in remaining_sizes)
        boundaries = {(1 << power) + delta for power in (0, 7, 8, 15, 16, 31, 32, 63, 64) for delta in (-1, 0, 1)}
        pool = [(value % (1 << width)).to_bytes(size, "little") for value in (*sorted(boundaries), *range(-8, 8))]
        offsets = random.sample(range(0, len(data), size), count // _BOUNDARY_VALUE_INTERVAL)
        for offset, value in zip(offsets, random.choices(pool, k=len(offsets)), strict=True):
            data[offset : offset + size] = value
        return data


def _scatter_fields(data: bytearray, stride: int, offset: int, fields: bytearray, size: int) -> None:
    """Copy each `size`-byte field to `offset` in the corresponding element of `data`, using the shorter loop."""
    count = len(fields) // size if size else 0
    if count < size:
        for index in range(count):
            data[index * stride + offset : index * stride + offset + size] = fields[index * size : (index + 1) * size]
    else:
        for byte_index in range(size):
            data[offset + byte_index :: stride] = fields[byte_index::size]
