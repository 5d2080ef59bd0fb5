"""`WgslSession`: a `RunSession` that runs the WGSL translations of its modules through wgpu."""

import importlib.util
import sys
from typing import Any, override

from rgpu_core.gpu.model import VulkanDevice
from rgpu_core.gpu.program import Program
from rgpu_core.gpu.run_inputs import UnsupportedRunError
from rgpu_core.gpu.session import RunSession
from rgpu_core.gpu.shaders import Shader
from rgpu_core.gpu.worker.protocol import PassDescription
from rgpu_core.gpu.worker_process import Worker

_WORKER_COMMAND = (sys.executable, "-P", "-m", "rgpu_core.gpu.wgpu_executor", "-")


class WgslSession(RunSession):
    def __init__(self, device: VulkanDevice, timeout_seconds: float) -> None:
        super().__init__(device, timeout_seconds)
        self._worker = Worker(device.env, command=_WORKER_COMMAND)

    @override
    def _create_load_request(self, program: Program) -> Any:
        if importlib.util.find_spec("wgpu") is None:
            raise UnsupportedRunError("it requires the Python package `wgpu`")
        passes = zip(program.passes, program.pass_inputs, strict=True)
        translated_passes = [_translate_pass(description, list(inputs.shaders)) for description, inputs in passes]
        return {**super()._create_load_request(program), "passes": translated_passes, "device_name": self.device.name}


def _translate_pass(description: PassDescription, shaders: list[Shader]) -> dict[str, object]:
    """A generated vertex shader stays SPIR-V, which wgpu also accepts."""
    if (draw := description["draw"]) and not draw["is_y_up"]:
        raise UnsupportedRunError('WebGPU has no `y-axis = "down"`')
    if description["pipeline"]["push_constant_size"]:
        raise UnsupportedRunError("wgpu's automatic pipeline layout has no push constants")
    stages: list[dict[str, object]] = [{**stage} for stage in description["pipeline"]["stages"]]
    for stage, shader in zip(stages[-len(shaders) :], shaders, strict=True):
        if stage["spec_constants"]:
            raise UnsupportedRunError("the runner does not set specialization constants in wgpu")
        entry_point, module = shader.entry_point, shader.module
        stage |= {
            "module": module.wgsl,
            "entry_point": module.wgsl_names[entry_point.name, entry_point.execution_model],
        }
    return {**description, "pipeline": {**description["pipeline"], "stages": stages}}
