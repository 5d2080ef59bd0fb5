"""Encodes images for a terminal: as half blocks, or with kitty's graphics protocol."""

import base64
import zlib
from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rgpu_core import RgbaImage

# Rows of sRGB pixels, with three channels.
type Pixels = NDArray[np.uint8]
# Without color, the brightness selects a shade character.
type ColorMode = Literal["truecolor", "256", "none"]

_RESET = "\x1b[0m"
_SHADES = " ░▒▓█"
_LUMA_WEIGHTS = (0.2126, 0.7152, 0.0722)
# xterm's palette: a 6x6x6 cube from index 16, then 24 grays.
_CUBE_LEVELS = np.array((0, 95, 135, 175, 215, 255))
_CUBE_INDICES = np.abs(np.arange(256)[:, None] - _CUBE_LEVELS).argmin(axis=1)
_DIGITS = np.array([list(b"%03d" % value) for value in range(256)], np.uint8)

_KITTY_CHUNK_LENGTH = 4096
_KITTY_PLACEHOLDER = "\U0010eeee"
# The combining characters that the protocol assigns to the row and column numbers 0, 1, 2 and so on.
_DIACRITIC_RANGES = """
    305 30D-30E 310 312 33D-33F 346 34A-34C 350-352 357 35B 363-36F 483-487 592-595 597-599 59C-5A1 5A8-5A9 5AB-5AC 5AF
    5C4 610-617 657-65B 65D-65E 6D6-6DC 6DF-6E2 6E4 6E7-6E8 6EB-6EC 730 732-733 735-736 73A 73D 73F-741 743 745 747
    749-74A 7EB-7F1 7F3 816-819 81B-823 825-827 829-82D 951 953-954 F82-F83 F86-F87 135D-135F 17DD 193A 1A17 1A75-1A7C
    1B6B 1B6D-1B73 1CD0-1CD2 1CDA-1CDB 1CE0 1DC0-1DC1 1DC3-1DC9 1DCB-1DCC 1DD1-1DE6 1DFE
"""
_DIACRITICS = [
    chr(code)
    for bounds in (text.split("-") for text in _DIACRITIC_RANGES.split())
    for code in range(int(bounds[0], 16), int(bounds[-1], 16) + 1)
]
MAX_KITTY_CELLS = len(_DIACRITICS)


def fit_cells(size: tuple[int, int], column_count: int, row_count: int) -> tuple[int, int]:
    """Return the maximum columns and rows within the limits that have the aspect ratio of `size`. A cell is 1x2."""
    width, height = size
    scale = min(column_count / width, 2 * row_count / height)
    return max(round(width * scale), 1), max(round(height * scale / 2), 1)


def scale_pixels(image: RgbaImage, width: int, height: int) -> Pixels:
    """Alpha is ignored, as in an opaque window."""
    if (image.width, image.height) != (width, height):
        opaque_pixels = image.to_array().copy()
        opaque_pixels[..., 3] = 255
        image = RgbaImage(image.width, image.height, opaque_pixels.tobytes()).resize(width, height)
    return image.to_array()[..., :3]


def format_half_blocks(
    image: RgbaImage, column_count: int, row_count: int, color_mode: ColorMode = "truecolor"
) -> list[str]:
    """Scale `image` to fit into the given cells, and return its lines."""
    column_count, row_count = fit_cells((image.width, image.height), column_count, row_count)
    return encode_half_blocks(scale_pixels(image, column_count, 2 * row_count), color_mode)


def encode_half_blocks(pixels: Pixels, color_mode: ColorMode) -> list[str]:
    """Return a line for every two rows of `pixels`. A cell with the colors of its predecessor has no escape."""
    upper, lower = pixels[0::2], pixels[1::2]
    if color_mode == "none":
        levels = ((upper @ _LUMA_WEIGHTS + lower @ _LUMA_WEIGHTS) / 510 * (len(_SHADES) - 1)).round().astype(int)
        return ["".join(_SHADES[level] for level in row) for row in levels.tolist()]
    if color_mode == "256":
        template, values = (
            b"\x1b[38;5;???;48;5;???m",
            np.stack((_quantize_pixels(upper), _quantize_pixels(lower)), axis=2),
        )
    else:
        template, values = b"\x1b[38;2;???;???;???;48;2;???;???;???m", np.concatenate((upper, lower), axis=2)
    cell = np.frombuffer(template + "▀".encode(), np.uint8)
    row_count, column_count, _ = values.shape
    cells = np.tile(cell, (row_count, column_count, 1))
    cells[..., cell == ord("?")] = _DIGITS[values].reshape(row_count, column_count, -1)
    is_kept = np.ones(cells.shape, bool)
    is_kept[:, 1:, : len(template)] = (values[:, 1:] != values[:, :-1]).any(axis=2, keepdims=True)
    return [row[mask].tobytes().decode() + _RESET for row, mask in zip(cells, is_kept, strict=True)]


def _quantize_pixels(pixels: Pixels) -> NDArray[np.uint8]:
    """Return the index of the nearest color among the cube and the grays."""
    cube = _CUBE_INDICES[pixels]
    gray = ((pixels.mean(axis=2) - 8) / 10).round().clip(0, 23).astype(int)
    cube_error = ((_CUBE_LEVELS[cube] - pixels) ** 2).sum(axis=2)
    gray_error = (((8 + 10 * gray)[..., None] - pixels) ** 2).sum(axis=2)
    return np.where(gray_error < cube_error, 232 + gray, 16 + cube @ (36, 6, 1)).astype(np.uint8)


def supports_kitty_graphics(environment: Mapping[str, str]) -> bool:
    """Only kitty and Ghostty are known to have Unicode placeholders. A multiplexer does not forward the images."""
    if choice := environment.get("RGPU_GRAPHICS"):
        return choice.casefold() == "kitty"
    is_multiplexed = any(map(environment.get, ("TMUX", "STY", "ZELLIJ")))
    return environment.get("TERM") in ("xterm-kitty", "xterm-ghostty") and not is_multiplexed


def encode_kitty_image(pixels: Pixels, image_id: int, column_count: int, row_count: int) -> str:
    """Return the commands that replace the image `image_id`, which is shown wherever its placeholders are."""
    height, width, _ = pixels.shape
    payload = base64.b64encode(zlib.compress(pixels.tobytes(), 1)).decode()
    keys = f"a=T,U=1,i={image_id},p=1,f=24,o=z,s={width},v={height},c={column_count},r={row_count},"
    return "".join(
        f"\x1b_G{'' if start else keys}q=2,m={int(start + _KITTY_CHUNK_LENGTH < len(payload))};"
        f"{payload[start : start + _KITTY_CHUNK_LENGTH]}\x1b\\"
        for start in range(0, len(payload), _KITTY_CHUNK_LENGTH)
    )


def format_kitty_placeholders(image_id: int, column_count: int, row_count: int) -> list[str]:
    """`image_id` is below 256. Every cell has its coordinates, so that a dialog can cover a part of a line."""
    return [
        f"\x1b[38;5;{image_id}m{''.join(_KITTY_PLACEHOLDER + row + column for column in _DIACRITICS[:column_count])}"
        + _RESET
        for row in _DIACRITICS[:row_count]
    ]


def encode_kitty_deletion(image_id: int) -> str:
    return f"\x1b_Ga=d,d=I,i={image_id},q=2\x1b\\"
