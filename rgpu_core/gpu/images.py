"""Reads, writes and compares images, and converts them to and from texel formats."""

import io
import re
import warnings
from pathlib import Path
from typing import Any

from msgspec import Struct
lazy import numpy as np
lazy from numpy.typing import NDArray
lazy from PIL import Image, UnidentifiedImageError

from rgpu_core.base.errors import InputError
from rgpu_core.base.files import MIB, read_bytes, write_atomic
from rgpu_core.gpu.configuration import MAX_IMAGE_SIDE

_MAX_FILE_BYTES = 256 * MIB
_FILE_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TGA", "WEBP")
_CHECKER_CELLS = 8


class RgbaImage(Struct, frozen=True):
    """`pixels` has 4 bytes per pixel, row by row from the top. The color channels are sRGB."""

    width: int
    height: int
    pixels: bytes

    def to_array(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.pixels, np.uint8).reshape(self.height, self.width, 4)

    def resize(self, width: int, height: int) -> RgbaImage:
        resampling = Image.Resampling.BOX if width < self.width else Image.Resampling.NEAREST
        return RgbaImage(width, height, _to_pillow(self).resize((width, height), resampling).tobytes())


class ImageDifference(Struct, frozen=True):
    # The number of pixels in which a channel differs by more than the tolerance.
    pixel_count: int
    # The largest channel difference, as a fraction of a channel's range.
    max_difference: float
    # The differing pixels in red, brighter for a larger difference, over a dimmed gray copy of the expected image.
    image: RgbaImage
    # The (x, y) of the first differing pixel.
    first_pixel: tuple[int, int] | None


def _to_pillow(image: RgbaImage) -> Image.Image:
    return Image.frombytes("RGBA", (image.width, image.height), image.pixels)


def _create_image(array: NDArray[Any]) -> RgbaImage:
    height, width, _ = array.shape
    return RgbaImage(width, height, array.astype(np.uint8).tobytes())


def read_image(path: Path) -> RgbaImage:
    data = read_bytes(path, limit=_MAX_FILE_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=_FILE_FORMATS) as file:
            if max(file.size) > MAX_IMAGE_SIDE:
                raise InputError(f"{path}: {file.width}x{file.height} exceeds the limit of {MAX_IMAGE_SIDE} per side")
            # `convert` would clamp 16-bit gray values instead of scaling them.
            image = Image.fromarray((np.asarray(file) >> 8).astype(np.uint8)) if file.mode.startswith("I") else file
            return RgbaImage(file.width, file.height, image.convert("RGBA").tobytes())
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "" if isinstance(error, UnidentifiedImageError) else f" ({error})"
        raise InputError(f"{path}: not a readable image{cause}; expected {', '.join(_FILE_FORMATS)}") from error


def encode_png(image: RgbaImage) -> bytes:
    _to_pillow(image).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def write_png(image: RgbaImage, path: Path) -> None:
    write_atomic(path, encode_png(image))


def compare_images(expected: RgbaImage, actual: RgbaImage, tolerance: float = 0) -> ImageDifference:
    """The images have the same size. Alpha is ignored."""
    expected_colors, actual_colors = (image.to_array()[..., :3].astype(np.int16) for image in (expected, actual))
    distances = np.abs(expected_colors - actual_colors).max(axis=2)
    mismatch_mask = distances > tolerance * 255
    colors = np.full((expected.height, expected.width, 4), 255, np.uint8)
    colors[..., :3] = expected_colors.sum(axis=2, keepdims=True) // 12
    colors[mismatch_mask, :3] = 0
    colors[mismatch_mask, 0] = 128 + distances[mismatch_mask] // 2
    y, x = divmod(int(mismatch_mask.argmax()), expected.width)
    first_pixel = (x, y) if mismatch_mask.any() else None
    return ImageDifference(int(mismatch_mask.sum()), int(distances.max()) / 255, _create_image(colors), first_pixel)


def create_test_pattern(width: int, height: int) -> RgbaImage:
    """Return a checkerboard in which red increases to the right, and green downward."""
    y, x = np.indices((height, width))
    is_light = (x * _CHECKER_CELLS // width + y * _CHECKER_CELLS // height) % 2
    channels = (x * 255 // max(width - 1, 1), y * 255 // max(height - 1, 1), 64 + 160 * is_light, 255 + 0 * x)
    return _create_image(np.stack(channels, axis=2))


def _parse_texel_format(texel_format: str) -> tuple[int, np.dtype[Any], int]:
    """Return the channel count, the type of a channel, and its stored value for 1.0."""
    channels, _, numeric_format = texel_format.partition("_")
    widths = re.findall(r"\d+", channels)
    kind = "f" if numeric_format == "SFLOAT" else "i" if numeric_format in ("SINT", "SNORM") else "u"
    dtype = np.dtype(f"<{kind}{int(widths[0]) // 8}")
    scale = 1 if kind == "f" else int(np.iinfo(dtype).max)
    return len(widths), dtype, min(scale, 255) if numeric_format.endswith("INT") else scale


def get_texel_size(texel_format: str) -> int:
    return sum(map(int, re.findall(r"\d+", texel_format))) // 8


def encode_texels(image: RgbaImage, texel_format: str, *, is_srgb: bool) -> bytes:
    """If `is_srgb`, a shader reads linear colors. An integer format receives the bytes."""
    channel_count, dtype, scale = _parse_texel_format(texel_format)
    values = image.to_array() / np.float32(255)
    if is_srgb and not texel_format.endswith(("SRGB", "INT")):
        colors = values[..., :3]
        values[..., :3] = np.where(colors <= 0.04045, colors / 12.92, ((colors + 0.055) / 1.055) ** 2.4)
    values = values[..., :channel_count] * scale
    return (values if dtype.kind == "f" else values.round()).astype(dtype).tobytes()


def decode_texels(data: bytes, texel_format: str, width: int, height: int) -> RgbaImage:
    """Return an opaque image. Linear values are clamped and encoded as sRGB, and a single channel is gray."""
    channel_count, dtype, scale = _parse_texel_format(texel_format)
    texels = np.frombuffer(data, dtype, width * height * channel_count).reshape(height, width, channel_count)
    colors = np.nan_to_num(texels[..., :3].astype(np.float32) / scale).clip(0, 1)
    if not texel_format.endswith(("SRGB", "INT")):
        colors = np.where(colors <= 0.0031308, colors * 12.92, 1.055 * colors ** (1 / 2.4) - 0.055)
    pixels = np.zeros((height, width, 4), np.uint8)
    pixels[..., : 2 if channel_count == 2 else 3] = (colors * 255).round()
    pixels[..., 3] = 255
    return _create_image(pixels)
