"""Creates textures, storage images and samplers from their configured values, or from the defaults."""

import re
from random import Random
from typing import Annotated, Literal

from msgspec import Meta, Struct

from rgpu_core.gpu.buffer_inputs import attribute_errors_to
from rgpu_core.gpu.configuration import ConfigurationTable, ImageSide, RunConfiguration
from rgpu_core.gpu.images import RgbaImage, create_test_pattern, encode_texels, get_texel_size, read_image
from rgpu_core.gpu.inputs import MAX_BUFFER_BYTES
from rgpu_core.gpu.run_inputs import RunInput, UnsupportedRunError
from rgpu_core.gpu.worker.protocol import ImageDescription, SamplerDescription

_PATTERN_SIDE = 256
_CUBE_FACE_COUNT = 6
_ADDRESS_MODES = frozendict(repeat="REPEAT", mirror="MIRRORED_REPEAT", clamp="CLAMP_TO_EDGE")
_NUMERIC_FORMATS = frozendict({"f": "SFLOAT", "ui": "UINT", "u": "UINT", "i": "SINT", "Snorm": "SNORM", "": "UNORM"})


class SamplerSource(ConfigurationTable, frozen=True):
    filter: Literal["linear", "nearest"] = "linear"
    address: Literal["repeat", "mirror", "clamp"] = "repeat"


class ImageSource(SamplerSource, frozen=True):
    """`size` alone gives zeros. The sampler's keys apply to a combined image sampler."""

    file: str | None = None
    size: tuple[ImageSide, ImageSide] | None = None
    random: Annotated[int, Meta(ge=0)] | None = None
    # Whether the file's colors are sRGB, which a shader reads as linear.
    srgb: bool = True


class ImageContents(Struct, frozen=True):
    description: ImageDescription
    sampler: SamplerDescription
    data: bytes
    assumptions: tuple[str, ...]


def create_sampler(run_input: RunInput, configuration: RunConfiguration) -> SamplerDescription:
    value = run_input.value if run_input.path else {}
    return _describe_sampler(configuration.convert_table(value, SamplerSource, run_input.path), is_integer=False)


def _describe_sampler(source: SamplerSource, *, is_integer: bool) -> SamplerDescription:
    texel_filter = "NEAREST" if is_integer else source.filter.upper()
    return SamplerDescription(kind="sampler", filter=texel_filter, address_mode=_ADDRESS_MODES[source.address])


def create_image(run_input: RunInput, configuration: RunConfiguration, run_size: tuple[int, int]) -> ImageContents:
    name, path = run_input.name, run_input.path
    match = re.fullmatch(r"(?:Sampled)?Image(?:Dim)?([123]D|Cube)(Array)?<([fui])32>", run_input.type)
    if not match:
        raise UnsupportedRunError(f"`{name}` is an {run_input.type}, which the runner does not support")
    dimension, array_suffix, scalar_kind = match.groups()
    source = configuration.convert_table(run_input.value if path else {}, ImageSource, path)
    texel_format = _select_format(run_input, scalar_kind, is_srgb=source.srgb)
    is_written = bool(run_input.usages - {"SAMPLED"})
    width, height = source.size or (run_size if is_written else (_PATTERN_SIDE, _PATTERN_SIDE))
    image, assumptions = None, []
    if source.file is not None:
        if source.size or source.random is not None:
            raise configuration.create_error(path, "`file` excludes `size` and `random`")
        with attribute_errors_to(configuration, path):
            image = read_image(configuration.resolve_path(source.file))
        width, height = image.width, image.height
    # A cube map's faces are square, and all have the same contents.
    height = {"1D": 1, "Cube": width}.get(dimension, height)
    face_count = _CUBE_FACE_COUNT if dimension == "Cube" else 1
    if (size := width * height * face_count * get_texel_size(texel_format)) > MAX_BUFFER_BYTES:
        raise configuration.create_error(path or ("size",), f"`{name}` needs {size} bytes, over the limit of 512 MiB")
    if source.random is not None:
        random = Random(f"{source.random} {name}")
        image = RgbaImage(width, height, b"".join(random.randbytes(4 * width) for _ in range(height)))
    elif not (image or source.size or "COLOR_ATTACHMENT" in run_input.usages):
        image = create_test_pattern(width, height)
        assumptions.append(f"`{name}` {'starts as' if is_written else 'is'} a {width}x{height} test pattern")
    description = ImageDescription(
        kind="image",
        size=size,
        usages=sorted(run_input.usages),
        format=texel_format,
        view_type=dimension.upper() + "_ARRAY" * bool(array_suffix),
        width=width,
        height=height,
    )
    data = encode_texels(image.resize(width, height), texel_format, is_srgb=source.srgb) if image else None
    sampler = _describe_sampler(source, is_integer=scalar_kind != "f")
    return ImageContents(description, sampler, data * face_count if data else bytes(size), tuple(assumptions))


def _select_format(run_input: RunInput, scalar_kind: str, *, is_srgb: bool) -> str:
    if declared_format := run_input.image_format:
        if not (match := re.fullmatch(r"(Rgba|Rg|R)(8|16|32)(f|ui|i|Snorm|)", declared_format)):
            raise UnsupportedRunError(
                f"`{run_input.name}` has the format {declared_format}, which the runner does not support"
            )
        return "".join(channel + match[2] for channel in match[1].upper()) + f"_{_NUMERIC_FORMATS[match[3]]}"
    if run_input.usages == {"SAMPLED"} and scalar_kind == "f":
        return "R8G8B8A8_SRGB" if is_srgb else "R8G8B8A8_UNORM"
    # Vulkan guarantees blending and linear filtering for 16-bit floats only.
    width = 16 if scalar_kind == "f" and run_input.usages != {"STORAGE"} else 32
    return "".join(f"{channel}{width}" for channel in "RGBA") + f"_{_NUMERIC_FORMATS[scalar_kind]}"
