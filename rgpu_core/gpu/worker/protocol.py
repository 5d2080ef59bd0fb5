"""The worker's messages. Each is one frame: a pickle of built-in values. Every request has exactly one response.

Vulkan enumerants are named without their prefix, as in `R8G8B8A8_SRGB` or `STORAGE_BUFFER`.
"""

import contextlib
import io
import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, Literal, NoReturn, TypedDict

TIMEOUT_EXIT_STATUS = 124
# The API version that the worker requests. A newer device also exposes its features through extensions.
API_VERSION = (1, 3)
DEPTH_FORMAT = "D32_SFLOAT"

# This version streams large buffers without copying them.
_PICKLE_PROTOCOL = 5


class StageDescription(TypedDict):
    stage: Literal["COMPUTE", "VERTEX", "FRAGMENT"]
    module: bytes
    entry_point: str
    # (SpecId, value) pairs.
    spec_constants: Sequence[tuple[int, bytes]]


class DescriptorDescription(TypedDict):
    set: int
    binding: int
    type: str
    count: int


class VertexAttribute(TypedDict):
    """Each attribute has its own vertex buffer."""

    location: int
    format: str
    stride: int
    is_per_instance: bool


class PipelineDescription(TypedDict):
    """One compute stage, or a vertex stage and an optional fragment stage."""

    stages: Sequence[StageDescription]
    descriptors: Sequence[DescriptorDescription]
    push_constant_size: int
    # The other fields apply to a graphics pipeline.
    vertex_attributes: Sequence[VertexAttribute]
    topology: str
    # Indexed by output location.
    color_formats: Sequence[str]
    blend: Literal["none", "alpha", "add"]
    writes_alpha: bool
    has_depth: bool


class BufferDescription(TypedDict):
    kind: Literal["buffer"]
    size: int
    usages: Sequence[str]


class ImageDescription(TypedDict):
    kind: Literal["image"]
    # The size in bytes of the tightly packed texels.
    size: int
    usages: Sequence[str]
    format: str
    view_type: str
    width: int
    height: int


class SamplerDescription(TypedDict):
    kind: Literal["sampler"]
    filter: str
    address_mode: str


type ResourceDescription = BufferDescription | ImageDescription | SamplerDescription


class DrawDescription(TypedDict):
    """Resources are identified by their keys in `LoadRequest.resources`."""

    target: str
    depth_target: str | None
    # The first draw to a target in a frame clears it.
    clear_color: Sequence[float]
    is_y_up: bool
    vertex_buffers: Sequence[str]
    index_buffer: str | None
    vertex_count: int
    instance_count: int


class PassDescription(TypedDict):
    pipeline: PipelineDescription
    # For each of the pipeline's descriptors, its resource, followed by the sampler if it is a combined image sampler.
    resources: Sequence[Sequence[str]]
    workgroups: Sequence[int]
    draw: DrawDescription | None


class DescribeRequest(TypedDict):
    """The result is a list with the fields of a `VulkanDevice` for each physical device."""

    command: Literal["describe"]


class LoadRequest(TypedDict):
    """Replaces the loaded program, and reuses its equal pipelines. The contents of the resources are undefined."""

    command: Literal["load"]
    device_index: int
    # The (struct name, member name) pairs and the extensions to enable on the logical device.
    features: Sequence[tuple[str, str]]
    extensions: Sequence[str]
    resources: Mapping[str, ResourceDescription]
    passes: Sequence[PassDescription]


class FrameRequest(TypedDict):
    """Runs passes of the loaded program. The result is a `FrameResponse`."""

    command: Literal["frame"]
    uploads: Mapping[str, bytes]
    zeroed_buffers: Sequence[str]
    # The index of each pass to run, and its push constants.
    passes: Sequence[tuple[int, bytes]]
    downloads: Sequence[str]
    # The number of timed repetitions of the uploads and passes, after the first run.
    timed_run_count: int


class FrameResponse(TypedDict):
    downloads: Mapping[str, Any]
    seconds: Sequence[float]


class Response(TypedDict):
    """The worker exits after an error, because the device may be lost."""

    result: Any
    error: str | None


class _BuiltInUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"{module}.{name} is not a built-in value")


def write_frame(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream, _PICKLE_PROTOCOL)
    stream.flush()


def read_frame(stream: IO[bytes]) -> Any:
    """Raises EOFError if `stream` ends before the frame does, or does not contain a frame."""
    try:
        return _BuiltInUnpickler(stream).load()
    except (pickle.UnpicklingError, ValueError) as error:
        raise EOFError(error) from error


def encode_frame(message: object) -> bytes:
    return pickle.dumps(message, _PICKLE_PROTOCOL)


def decode_frames(data: bytes) -> Iterator[Any]:
    """Yield the messages in `data`. A truncated last frame, as a crashed worker can leave, is ignored."""
    stream = io.BytesIO(data)
    with contextlib.suppress(EOFError):
        while True:
            yield read_frame(stream)
