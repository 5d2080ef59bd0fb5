"""Compares two buffers scalar by scalar, with a tolerance. Padding is ignored, and all NaNs are equal."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct
lazy import numpy as np
lazy from numpy.typing import NDArray

from rgpu_core.gpu.fields import SCALAR_FORMATS
from rgpu_core.gpu.values import ValueType, create_value_type
from rgpu_core.inspect.model import TypeLayout


class Tolerance(Struct, frozen=True, kw_only=True):
    """Floats are equal if they differ by at most `absolute`, or by at most `relative` times the expected value."""

    absolute: float = 0
    relative: float = 0
    applies_to_integers: bool = False


class ScalarMismatch(Struct, frozen=True):
    # The byte offset of the first scalar that differs.
    offset: int
    scalar_count: int
    byte_count: int


def find_mismatch(layout: TypeLayout, expected: bytes, actual: bytes, tolerance: Tolerance) -> ScalarMismatch | None:
    """`expected` and `actual` have the same size."""
    if expected == actual:
        return None
    offsets, scalar_count, byte_count = [], 0, 0
    for scalar_type, offset, shape, strides in _list_scalar_arrays(create_value_type(layout), len(actual), 0, (), ()):
        dtype = np.dtype(SCALAR_FORMATS[scalar_type].format)
        left, right = (np.ndarray(shape or 1, dtype, data, offset, strides or None) for data in (expected, actual))
        if count := int((mismatch_mask := _compare_scalars(left, right, tolerance)).sum()):
            indices = np.unravel_index(mismatch_mask.argmax(), mismatch_mask.shape)
            offsets.append(offset + sum(int(index) * stride for index, stride in zip(indices, strides, strict=False)))
            scalar_count, byte_count = scalar_count + count, byte_count + count * dtype.itemsize
    return ScalarMismatch(min(offsets), scalar_count, byte_count) if offsets else None


def _compare_scalars(expected: NDArray[Any], actual: NDArray[Any], tolerance: Tolerance) -> NDArray[np.bool_]:
    if expected.dtype.kind != "f":
        # The unsigned difference cannot overflow.
        distances = (np.maximum(expected, actual) - np.minimum(expected, actual)).view(f"u{expected.itemsize}")
        return np.asarray(distances > (tolerance.absolute if tolerance.applies_to_integers else 0))
    with np.errstate(all="ignore"):
        left, right = expected.astype(np.float64), actual.astype(np.float64)
        is_close = np.abs(left - right) <= np.maximum(tolerance.absolute, tolerance.relative * np.abs(left))
        return np.asarray(~((left == right) | (is_close & np.isfinite(left)) | (np.isnan(left) & np.isnan(right))))


def _list_scalar_arrays(
    value_type: ValueType, buffer_size: int, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> Iterator[tuple[str, int, tuple[int, ...], tuple[int, ...]]]:
    """Yield the type, the offset, the shape and the strides of each scalar field over its enclosing sequences."""
    if value_type.element:
        if length := value_type.count_elements(offset, buffer_size):
            shape, strides = (*shape, length), (*strides, value_type.stride)
            yield from _list_scalar_arrays(value_type.element, buffer_size, offset, shape, strides)
    elif not value_type.members:
        yield value_type.name, offset, shape, strides
    for _, start, member_type in value_type.members:
        yield from _list_scalar_arrays(member_type, buffer_size, offset + start, shape, strides)


def select_reference[Result](results: Sequence[Result], are_equal: Callable[[Result, Result], bool]) -> Result:
    """Return the first of the results that equal the most others, so that a single deviating one is not selected."""
    counts = []
    for result in results:
        counts.append(sum(result is other or are_equal(result, other) for other in results))
        if 2 * counts[-1] > len(results):
            break
    return results[counts.index(max(counts))]
