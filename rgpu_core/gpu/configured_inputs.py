"""Takes the inputs of `verify` from a run configuration."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from rgpu_core.gpu.configuration import RunConfiguration, find_key
from rgpu_core.gpu.frame_fields import FrameParameters, compute_quantities
from rgpu_core.gpu.program import Program
from rgpu_core.gpu.run_inputs import InputCollector
from rgpu_core.gpu.run_model import RunModule
from rgpu_core.gpu.shaders import Shader, list_shaders, match_shaders
from rgpu_core.gpu.tasks import format_slot
from rgpu_core.gpu.verification import VerifyOptions


def find_configuration(
    configurations: Iterable[RunConfiguration], modules: Sequence[RunModule], shader: Shader
) -> RunConfiguration | None:
    """Return the first configuration that starts with `shader`. The inputs of a later pass are earlier results."""
    shaders = list_shaders(modules, "compute")
    for configuration in configurations:
        name = configuration.passes[0].compute if configuration.passes else None
        if name and [match.label for match in match_shaders(shaders, name)] == [shader.label]:
            return configuration
    return None


def apply_configuration(options: VerifyOptions, configuration: RunConfiguration, shader: Shader) -> VerifyOptions:
    """Return `options` with the inputs and the workgroups of the first pass in the first frame."""
    configuration = replace(configuration, passes=configuration.passes[:1], image=None)
    (collector := InputCollector(configuration)).add_pass(0, [shader])
    values = {key: value for key, value in configuration.inputs.items() if find_key(key, collector.inputs)}
    program = Program([shader.module], replace(configuration, inputs=values))
    quantities = compute_quantities(FrameParameters(time=configuration.time), program.size, configuration.cursor)
    contents = {name: item.apply_quantities(quantities) for name, item in program.contents.items()}
    (inputs,), (description,) = program.pass_inputs, program.passes
    (push_constants,), (spec_constants,) = inputs.push_constants, inputs.spec_constants
    x, y, z = description["workgroups"]
    return replace(
        options,
        workgroups=(x, y, z),
        buffers={format_slot(slot): contents[item.name] for slot, item in inputs.bindings.items()},
        push_constants=contents[push_constants.name] if push_constants else None,
        spec_constants={str(spec_id): str(item.value) for spec_id, item in spec_constants.items() if item.path},
    )
