"""`RunSession`: runs the frames of a run configuration in a worker process that outlives rebuilds."""

import time
from collections.abc import Mapping, Sequence
from typing import Self

from msgspec.structs import replace

from rgpu_core.base.job import Job
from rgpu_core.gpu.configuration import RunConfiguration
from rgpu_core.gpu.frame_fields import FRAME_SECONDS, FrameParameters, compute_quantities
from rgpu_core.gpu.images import RgbaImage, decode_texels
from rgpu_core.gpu.model import DEFAULT_TIMEOUT_SECONDS, VulkanDevice
from rgpu_core.gpu.pipelines import check_requirements, find_exceeded_limits
from rgpu_core.gpu.program import SCREEN_KEY, Program
from rgpu_core.gpu.run_inputs import RunInput, UnsupportedRunError
from rgpu_core.gpu.run_model import FrameResult, InputDescription, RunDescription, RunModule
from rgpu_core.gpu.values import BufferValue
from rgpu_core.gpu.worker.protocol import FrameRequest, FrameResponse, LoadRequest
from rgpu_core.gpu.worker_process import Worker, WorkerError
from rgpu_core.link.instrument.records import ShaderRecords

_MAX_DESCRIBED_BYTES = 1024
# A driver can take minutes to compile a large shader.
_LOAD_TIMEOUT_SECONDS = 600


class RunSession:
    """Calls block, and must not overlap. `timeout_seconds` applies to each frame.

    After a crash, a timeout or a cancellation, the next frame starts a new worker from the initial buffers.
    """

    def __init__(self, device: VulkanDevice, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        self.device, self.timeout_seconds = device, timeout_seconds
        self._worker = Worker(device.env)
        self._program: Program | None = None
        # Why the loaded configuration cannot run, or None if it can.
        self.unsupported_reason: str | None = "no run configuration is loaded"
        self._request: LoadRequest | None = None
        self._is_loaded = self._has_started = False
        # The read-only resources whose configured contents have changed since their upload.
        self._stale_keys: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def is_recording(self) -> bool:
        """Whether a loaded module records panics or prints."""
        return bool(self._program and self._program.recorders)

    def close(self) -> None:
        self._worker.close()

    def reset(self) -> None:
        """The next frame starts from the initial buffers, and runs the `once` passes."""
        self._has_started = False

    def load(self, modules: Sequence[RunModule], configuration: RunConfiguration) -> RunDescription:
        """Select what the next frames run. The writable buffers persist if only read-only contents have changed.

        Raises InputError, and keeps the previous selection, if `configuration` does not fit `modules`.
        """
        try:
            program = Program(modules, configuration)
            request = self._create_load_request(program)
        except UnsupportedRunError as error:
            self._program, self._request, self.unsupported_reason = None, None, str(error)
            return RunDescription(inputs=(), assumptions=(), has_image=False, is_animated=False, uses_cursor=False)
        if self._program and request == self._request:
            previous_contents = self._program.contents
            changed_keys = {key for key, contents in program.contents.items() if previous_contents.get(key) != contents}
            self._stale_keys |= changed_keys & program.resources.keys()
            if any(item.writable and name in changed_keys for name, item in program.inputs.items()):
                self.reset()
        else:
            self._is_loaded = False
        self._program, self._request, self.unsupported_reason = program, request, None
        return _describe_program(program)

    def render_frame(self, parameters: FrameParameters, job: Job, *, read_buffers: bool = False) -> FrameResult:
        return self._run_frame(parameters, job, read_buffers=read_buffers, read_image=True)

    def run_all_frames(self, job: Job) -> FrameResult:
        """Run the configuration from its initial state. The result is the last frame's, with all frames' records."""
        frame_count = self._program.configuration.frames if self._program else 1
        start_time = self._program.configuration.time if self._program else 0
        records, seconds = ShaderRecords(), 0.0
        self.reset()
        for frame in range(frame_count):
            parameters, is_last = (
                FrameParameters(frame=frame, time=start_time + frame * FRAME_SECONDS),
                frame + 1 == frame_count,
            )
            result = self._run_frame(parameters, job, read_buffers=is_last, read_image=is_last)
            records, seconds = records + result.records, seconds + result.seconds
            if not result.ok:
                break
        return replace(result, records=records, seconds=seconds)

    def _create_load_request(self, program: Program) -> LoadRequest:
        shaders = (shader for inputs in program.pass_inputs for shader in inputs.shaders)
        requirements = check_requirements(self.device, [(shader.module.info, shader.entry_point) for shader in shaders])
        request = LoadRequest(
            command="load",
            device_index=self.device.index,
            features=requirements.features,
            extensions=requirements.extensions,
            resources=program.resources,
            passes=program.passes,
        )
        if reasons := [*requirements.reasons, *find_exceeded_limits(request, self.device)]:
            raise UnsupportedRunError("; ".join(reasons))
        return request

    def _run_frame(self, parameters: FrameParameters, job: Job, *, read_buffers: bool, read_image: bool) -> FrameResult:
        program, start_time = self._program, time.perf_counter()
        if program is None or self._request is None:
            return FrameResult(status="unsupported", message=str(self.unsupported_reason))
        buffers = [item for item in program.inputs.values() if read_buffers and item.writable]
        layouts = {item.name: item.layout for item in buffers if item.layout}
        image_keys = [program.image_key] if read_image and program.image_key else []
        try:
            if not (self._is_loaded and self._worker.is_running):
                self._is_loaded = self._has_started = False
                self._worker.send_request(self._request, max(self.timeout_seconds, _LOAD_TIMEOUT_SECONDS), job)
                self._is_loaded = True
            request = self._create_frame_request(program, parameters, [*layouts, *image_keys, *program.recorders])
            response: FrameResponse = self._worker.send_request(request, self.timeout_seconds, job)
        except WorkerError as error:
            return FrameResult(status=error.status, message=error.message)
        self._has_started, self._stale_keys = True, set()
        downloads = response["downloads"]
        return FrameResult(
            image=next((_decode_image(program, key, downloads[key]) for key in image_keys), None),
            buffers={name: BufferValue(name, layout, downloads[name]) for name, layout in layouts.items()},
            records=sum(
                (recorder.decode(downloads[key]) for key, recorder in program.recorders.items()), ShaderRecords()
            ),
            seconds=time.perf_counter() - start_time,
        )

    def _create_frame_request(
        self, program: Program, parameters: FrameParameters, downloads: list[str]
    ) -> FrameRequest:
        quantities = compute_quantities(parameters, program.size, program.configuration.cursor)
        return FrameRequest(
            command="frame",
            uploads={
                key: contents.apply_quantities(quantities)
                for key, contents in program.contents.items()
                if key in program.resources
                and (contents.frame_fields or key in self._stale_keys or not self._has_started)
            },
            zeroed_buffers=list(program.recorders),
            passes=[
                (index, _create_push_constants(program, index, quantities))
                for index, run_pass in enumerate(program.configuration.passes)
                if not (run_pass.once and self._has_started)
            ],
            downloads=downloads,
            timed_run_count=0,
        )


def _create_push_constants(program: Program, index: int, quantities: Mapping[str, Sequence[float]]) -> bytes:
    """The stages share one range, in which each block has its own offset."""
    inputs, data = program.pass_inputs[index], bytearray(program.passes[index]["pipeline"]["push_constant_size"])
    for shader, run_input in zip(inputs.shaders, inputs.push_constants, strict=True):
        if run_input and (block := shader.entry_point.push_constants):
            span = slice(block.offset, block.offset + block.size)
            data[span] = program.contents[run_input.name].apply_quantities(quantities).ljust(span.stop, b"\0")[span]
    return bytes(data)


def _decode_image(program: Program, key: str, data: bytes) -> RgbaImage:
    image = program.get_image(key)
    width, height = image["width"], image["height"]
    return RgbaImage(width, height, data) if key == SCREEN_KEY else decode_texels(data, image["format"], width, height)


def _describe_program(program: Program) -> RunDescription:
    quantities = {str(field.default) for contents in program.contents.values() for field in contents.frame_fields}
    passes = zip(program.configuration.passes, program.pass_inputs, strict=True)
    repeated_inputs = [item for run_pass, inputs in passes if not run_pass.once for item in inputs.bindings.values()]
    has_state = any(item.writable for item in repeated_inputs)
    return RunDescription(
        inputs=tuple(_describe_input(program, run_input) for run_input in program.inputs.values()),
        assumptions=tuple(dict.fromkeys(program.assumptions)),
        has_image=program.image_key is not None,
        is_animated=has_state or bool(quantities & {"time", "frame"}),
        uses_cursor=any(quantity.startswith("cursor") for quantity in quantities),
    )


def _describe_input(program: Program, run_input: RunInput) -> InputDescription:
    name, layout, value = run_input.name, run_input.layout, run_input.value
    if layout and len(program.contents[name].data) <= _MAX_DESCRIBED_BYTES:
        quantities = compute_quantities(FrameParameters(), program.size, program.configuration.cursor)
        value = BufferValue(name, layout, program.contents[name].apply_quantities(quantities)).decode()
    return InputDescription(
        name=name,
        type=run_input.type,
        kind=run_input.kind,
        layout=layout,
        writable=run_input.writable,
        value=value,
        frame_paths=tuple(field.path for field in program.contents[name].frame_fields) if layout else (),
    )
