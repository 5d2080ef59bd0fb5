"""Recognizes the fields that a host conventionally sets for each frame, such as `time`, by their names."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from rgpu_core.gpu.configuration import ValuePath
from rgpu_core.gpu.fields import SCALAR_FORMATS
from rgpu_core.gpu.values import ValueType

FRAME_SECONDS = 1 / 60

# The spellings of each quantity, in lower case and without separators.
_SPELLINGS = frozendict(
    width="width screenwidth viewportwidth windowwidth imagewidth resolutionx",
    height="height screenheight viewportheight windowheight imageheight resolutiony",
    resolution="resolution screensize viewportsize windowsize imagesize",
    aspect="aspect aspectratio",
    time="time elapsed elapsedtime elapsedseconds timeseconds totaltime globaltime",
    delta_time="deltatime timedelta deltaseconds dt",
    frame="frame frameindex framecount framenumber",
    cursor_x="cursorx mousex",
    cursor_y="cursory mousey",
    cursor="cursor cursorpos cursorposition mouse mousepos mouseposition",
)
_QUANTITIES = frozendict({spelling: name for name, text in _SPELLINGS.items() for spelling in text.split()})
_VECTOR_QUANTITIES = ("resolution", "cursor")
# A seeded value in these fields would move, distort or hide the image.
_ZERO_PREFIXES = ("mouse", "drag", "click", "button", "key", "offset", "pad")
_ONE_SUFFIXES = ("speed", "scale", "zoom")


class FrameParameters(Struct, frozen=True, kw_only=True):
    frame: int = 0
    time: float = 0
    delta_time: float = FRAME_SECONDS
    # The cursor position in pixels from the top left. None selects the configuration's cursor, else the center.
    cursor: tuple[float, float] | None = None


class NumericField(Struct, frozen=True):
    """A field that consists of scalars of one type. `default` is a quantity's name, or the values of the scalars."""

    path: ValuePath
    scalar_type: str
    offsets: tuple[int, ...]
    default: str | tuple[float, ...]

    def write(self, data: bytearray, values: Sequence[float]) -> None:
        """Write `values`, followed by zeros. An integer is rounded down and clamped to its type."""
        scalar_format, is_float = SCALAR_FORMATS[self.scalar_type], self.scalar_type.startswith("f")
        maximum = 65504 if self.scalar_type == "f16" else 1e38 if is_float else 2 ** (8 * scalar_format.size - 1) - 1
        minimum, maximum = (0, 2 * maximum + 1) if self.scalar_type.startswith("u") else (-maximum, maximum)
        for index, offset in enumerate(self.offsets):
            value = min(max(values[index] if index < len(values) else 0, minimum), maximum)
            scalar_format.pack_into(data, offset, value if is_float else int(value))


def compute_quantities(
    parameters: FrameParameters, size: tuple[int, int], default_cursor: tuple[float, float] | None
) -> dict[str, tuple[float, ...]]:
    width, height = size
    x, y = parameters.cursor or default_cursor or (width / 2, height / 2)
    scalars = {"width": width, "height": height, "aspect": width / height, "cursor_x": x, "cursor_y": y}
    scalars |= {"time": parameters.time, "delta_time": parameters.delta_time, "frame": parameters.frame}
    return {name: (value,) for name, value in scalars.items()} | {"resolution": (width, height, 1), "cursor": (x, y)}


def find_default_fields(
    value_type: ValueType, name: str, offset: int = 0, path: ValuePath = ()
) -> Iterator[NumericField]:
    """Yield the fields of the input `name` whose default is not a seeded value."""
    scalars = _list_scalars(value_type, offset)
    if len({scalar_type for scalar_type, _ in scalars}) == 1:
        (scalar_type, _), offsets = scalars[0], tuple(offset for _, offset in scalars)
        if (default := _select_default(value_type, name, len(offsets))) is not None:
            yield NumericField(path, scalar_type, offsets, default)
            return
    for member_name, start, member_type in value_type.members:
        yield from find_default_fields(member_type, member_name, offset + start, (*path, member_name))


def _select_default(value_type: ValueType, name: str, scalar_count: int) -> str | tuple[float, ...] | None:
    spelling = name.casefold().replace("_", "")
    # Shadertoy has `iTime`, and glslViewer has `u_time`.
    quantity = _QUANTITIES.get(spelling) or (_QUANTITIES.get(spelling[1:]) if spelling[:1] in "iu" else None)
    if quantity and (2 <= scalar_count <= 4 if quantity in _VECTOR_QUANTITIES else scalar_count == 1):
        return quantity
    if matrix := re.fullmatch(r"(?:\w+::)*d?mat([2-4])(?:a|x\1<\w+>)?", value_type.name, re.IGNORECASE):
        # A column of glam's `Mat3A` has a fourth scalar as padding.
        column_length = scalar_count // int(matrix[1])
        return tuple(float(index % (column_length + 1) == 0) for index in range(scalar_count))
    if value_type.members:
        return None
    if spelling.startswith(_ZERO_PREFIXES):
        return (0,) * scalar_count
    return (1,) * scalar_count if spelling.endswith(_ONE_SUFFIXES) else None


def _list_scalars(value_type: ValueType, offset: int) -> list[tuple[str, int]]:
    """Return the type and the offset of each scalar, or nothing if there are more than a 4x4 matrix has."""
    children = [(start, member_type) for _, start, member_type in value_type.members]
    if value_type.element:
        if not 0 < (value_type.length or 0) <= 4:
            return []
        children = [(index * value_type.stride, value_type.element) for index in range(value_type.length or 0)]
    if not children:
        return [(value_type.name, offset)]
    groups = [_list_scalars(child, offset + start) for start, child in children]
    return [*group for group in groups] if all(groups) and sum(map(len, groups)) <= 16 else []
