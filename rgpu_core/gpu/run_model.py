"""The inputs and results of a `RunSession`."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from rgpu_core.gpu.images import RgbaImage
from rgpu_core.gpu.model import DispatchStatus
from rgpu_core.gpu.values import BufferValue
from rgpu_core.inspect.model import ModuleInfo, TypeLayout
from rgpu_core.link.instrument.records import Recorder, ShaderRecords

type InputKind = Literal["uniform", "storage", "vertex", "push-constants", "spec-constant", "image", "sampler"]


class RunModule(Struct, frozen=True):
    data: bytes
    info: ModuleInfo
    # The file name of the rule source. None for Rust.
    source: str | None = None
    # Set if the module is instrumented.
    recorder: Recorder | None = None
    # Maps an entry point's name to its parameter names, including those that the optimizer has removed.
    list_parameter_names: Callable[[str], list[str]] | None = None
    # The translation of `data`, and its entry point names by SPIR-V name and execution model.
    wgsl: str | None = None
    wgsl_names: dict[tuple[str, str], str | None] = {}


class InputDescription(Struct, frozen=True, kw_only=True):
    name: str
    type: str
    kind: InputKind
    layout: TypeLayout | None
    writable: bool
    # The initial value of a small buffer or a constant, else the configured value. None if it has neither.
    value: Any
    # The fields that are set for each frame, such as `time`.
    frame_paths: tuple[tuple[str | int, ...], ...] = ()


class RunDescription(Struct, frozen=True, kw_only=True):
    inputs: tuple[InputDescription, ...]
    # A message for each default that was applied.
    assumptions: tuple[str, ...]
    has_image: bool
    # Whether successive frames can differ.
    is_animated: bool
    uses_cursor: bool


class FrameResult(Struct, frozen=True, kw_only=True):
    status: DispatchStatus = "ok"
    message: str = ""
    image: RgbaImage | None = None
    # The writable buffers, if they were requested.
    buffers: dict[str, BufferValue] = {}
    records: ShaderRecords = ShaderRecords()
    # The wall time, including transfers and any pipeline creation.
    seconds: float = 0

    @property
    def ok(self) -> bool:
        return self.status == "ok"
