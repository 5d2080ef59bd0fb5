"""Translates a run configuration and its modules into the worker's resources and passes."""

import math
import struct
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from rgpu_core.gpu.buffer_inputs import BufferContents, BufferInput, attribute_errors_to
from rgpu_core.gpu.configuration import DEFAULT_SIZE, RunConfiguration, RunPass
from rgpu_core.gpu.fields import find_runtime_array
from rgpu_core.gpu.image_inputs import create_image, create_sampler
from rgpu_core.gpu.inputs import infer_fixed_length
from rgpu_core.gpu.pipelines import describe_pipeline, list_located_variables
from rgpu_core.gpu.run_inputs import BUFFER_KINDS, InputCollector, PassInputs, RunInput, UnsupportedRunError
from rgpu_core.gpu.run_model import RunModule
from rgpu_core.gpu.shaders import create_default_configuration, resolve_shaders
from rgpu_core.gpu.values import encode_scalar
from rgpu_core.gpu.verification import DEFAULT_ELEMENT_COUNT
from rgpu_core.gpu.worker.protocol import (
    DEPTH_FORMAT,
    BufferDescription,
    DrawDescription,
    ImageDescription,
    PassDescription,
    PipelineDescription,
    ResourceDescription,
)
from rgpu_core.link.instrument.records import Recorder

# The key of the default color target. A space keeps the keys of internal resources distinct from input names.
SCREEN_KEY = "color target"
_SCREEN_FORMAT = "R8G8B8A8_SRGB"
_DEFAULT_VERTEX_COUNT = 3


class Program:
    """Raises InputError for an invalid configuration, and UnsupportedRunError."""

    def __init__(self, modules: Sequence[RunModule], configuration: RunConfiguration) -> None:
        if not configuration.passes:
            configuration = replace(configuration, passes=create_default_configuration(modules).passes)
        self.configuration, self.size = configuration, configuration.size or DEFAULT_SIZE
        self.assumptions: list[str] = []
        self.resources: dict[str, ResourceDescription] = {}
        # The initial contents of the resources and of the push constants, by key.
        self.contents: dict[str, BufferContents] = {}
        self.recorders: dict[str, Recorder] = {}
        self._collector = collector = InputCollector(configuration)
        self.inputs = collector.inputs
        self.pass_inputs = [
            collector.add_pass(index, resolve_shaders(modules, configuration, index, self.assumptions))
            for index in range(len(configuration.passes))
        ]
        collector.assign_values(self.assumptions)
        self._targets = [self._resolve_target(index, run_pass) for index, run_pass in enumerate(configuration.passes)]
        self._buffers = {name: BufferInput(item, configuration) for name, item in self.inputs.items() if item.layout}
        self._create_resources()
        self.passes = [self._describe_pass(index, run_pass) for index, run_pass in enumerate(configuration.passes)]
        self.image_key = self._select_image()

    def get_image(self, key: str) -> ImageDescription:
        resource = self.resources[key]
        assert resource["kind"] == "image"
        return resource

    def _resolve_target(self, index: int, run_pass: RunPass) -> str | None:
        if run_pass.target is None:
            return None if run_pass.compute else SCREEN_KEY
        name = self._find_image(run_pass.target, "passes", index, "target")
        if self.inputs[name] in self.pass_inputs[index].bindings.values():
            raise self.configuration.create_error(("passes", index, "target"), f"the pass also reads `{name}`")
        self.inputs[name].usages.add("COLOR_ATTACHMENT")
        self.inputs[name].writable = True
        return name

    def _list_2d_images(self, inputs: Iterable[RunInput]) -> list[RunInput]:
        return [item for item in inputs if item.kind == "image" and "2D<" in item.type]

    def _find_image(self, key: str, *path: str | int) -> str:
        names = [item.name for item in self._list_2d_images(self.inputs.values())]
        return self._collector.find_name(key, names, path, "2D image")

    def _select_image(self) -> str | None:
        if self.configuration.image is not None:
            return self._find_image(self.configuration.image, "image")
        if SCREEN_KEY in self.resources:
            return SCREEN_KEY
        if not (images := [item for item in self._list_2d_images(self.inputs.values()) if item.writable]):
            return None
        if images[1:]:
            self.assumptions.append(f"the image is `{images[-1].name}`")
        return images[-1].name

    def _create_resources(self) -> None:
        default_length = self._select_default_length()
        for name, run_input in self.inputs.items():
            if run_input.kind == "sampler":
                self.resources[name] = create_sampler(run_input, self.configuration)
            elif run_input.kind == "image":
                image = create_image(run_input, self.configuration, self.size)
                self.resources |= {name: image.description, f"{name} sampler": image.sampler}
                self.contents[name] = BufferContents(image.data, (), image.assumptions)
            elif name in self._buffers:
                length = self._select_vertex_length(run_input) if run_input.kind == "vertex" else default_length
                self.contents[name] = contents = self._buffers[name].create_contents(length)
                if run_input.kind in BUFFER_KINDS:
                    self._add_buffer(name, len(contents.data), *sorted(run_input.usages))
        self.assumptions += [text for contents in self.contents.values() for text in contents.assumptions]

    def _add_buffer(self, key: str, size: int, *usages: str) -> None:
        self.resources[key] = BufferDescription(kind="buffer", size=size, usages=usages)

    def _uses_size(self, inputs: PassInputs) -> bool:
        names = (item.name for item in (*inputs.bindings.values(), *inputs.push_constants) if item and item.layout)
        quantities = {quantity for name in names for quantity in self._buffers[name].list_quantities()}
        return "resolution" in quantities or {"width", "height"} <= quantities

    def _select_default_length(self) -> int:
        """Return the longest configured length, else the largest number of invocations of a compute pass."""
        lengths = [buffer.length for name, buffer in self._buffers.items() if self.inputs[name].kind != "vertex"]
        if any(lengths):
            return max(filter(None, lengths))
        counts = []
        for run_pass, inputs in zip(self.configuration.passes, self.pass_inputs, strict=True):
            if run_pass.compute:
                size = math.prod(self._get_workgroup_size(inputs))
                count = math.prod(self.size) if self._uses_size(inputs) else DEFAULT_ELEMENT_COUNT
                workgroups = _get_configured_workgroups(run_pass)
                counts.append(size * (math.prod(workgroups) if workgroups else math.ceil(count / size)))
        return max(counts, default=DEFAULT_ELEMENT_COUNT)

    def _select_vertex_length(self, run_input: RunInput) -> int:
        lengths = [_DEFAULT_VERTEX_COUNT]
        for run_pass, inputs in zip(self.configuration.passes, self.pass_inputs, strict=True):
            if any(item is run_input for _, item in inputs.attributes):
                lengths += [self._buffers[item.name].length or 0 for _, item in inputs.attributes]
                lengths += [run_pass.vertices or 0, run_pass.instances or 0, max(run_pass.indices, default=0) + 1]
        return max(lengths)

    def _get_workgroup_size(self, inputs: PassInputs) -> tuple[int, int, int]:
        (shader,) = inputs.shaders
        if not all(size := shader.entry_point.workgroup_size or (1, 1, 1)):
            raise UnsupportedRunError(f"`{shader.label}` has a workgroup size of 0")
        return size

    def _count_elements(self, run_input: RunInput) -> int | None:
        array = find_runtime_array(run_input.layout)
        return (len(self.contents[run_input.name].data) - array[0]) // array[1] if array else None

    def _select_workgroups(self, run_pass: RunPass, inputs: PassInputs) -> tuple[int, ...]:
        if workgroups := _get_configured_workgroups(run_pass):
            return workgroups
        size, used_inputs = self._get_workgroup_size(inputs), inputs.bindings.values()
        lengths = [length for item in used_inputs if (length := self._count_elements(item))]
        if images := [self.get_image(item.name) for item in used_inputs if item.kind == "image" and item.writable]:
            extent, unit = (images[-1]["width"], images[-1]["height"]), "pixel"
        elif size[1] > 1 and self._uses_size(inputs) and max(lengths, default=0) >= math.prod(self.size):
            extent, unit = self.size, "pixel"
        else:
            count = max(lengths, default=0) or infer_fixed_length(
                item.layout for item in used_inputs if item.kind == "storage"
            )
            extent, unit = (math.ceil(count / (size[1] * size[2])), 1), "element"
        workgroups = (math.ceil(extent[0] / size[0]), math.ceil(extent[1] / size[1]), 1)
        counts = "x".join(map(str, workgroups))
        self.assumptions.append(f"`{inputs.shaders[0].label}` runs {counts} workgroups, for one invocation per {unit}")
        return workgroups

    def _describe_pass(self, index: int, run_pass: RunPass) -> PassDescription:
        inputs = self.pass_inputs[index]
        pipeline = describe_pipeline([(shader.module.data, shader.entry_point) for shader in inputs.shaders])
        keys = {slot: item.name for slot, item in inputs.bindings.items()}
        stages = pipeline["stages"][-len(inputs.shaders) :]
        for stage, shader, constants in zip(stages, inputs.shaders, inputs.spec_constants, strict=True):
            stage["spec_constants"] = [
                (spec_id, self._encode_constant(item)) for spec_id, item in constants.items() if item.path
            ]
            if recorder := shader.module.recorder:
                keys[recorder.slot] = key = f"{shader.module.source or 'Rust'} records"
                self.recorders[key] = recorder
                self._add_buffer(key, recorder.size_bytes, "STORAGE_BUFFER")
        resources = [
            [key, f"{key} sampler"] if descriptor["type"] == "COMBINED_IMAGE_SAMPLER" else [key]
            for descriptor in pipeline["descriptors"]
            for key in [keys[descriptor["set"], descriptor["binding"]]]
        ]
        target = self._targets[index]
        return PassDescription(
            pipeline=pipeline,
            resources=resources,
            workgroups=(1, 1, 1) if target else self._select_workgroups(run_pass, inputs),
            draw=self._describe_draw(index, run_pass, target, pipeline) if target else None,
        )

    def _encode_constant(self, constant: RunInput) -> bytes:
        with attribute_errors_to(self.configuration, constant.path):
            return encode_scalar(constant.type, constant.value, ())

    def _add_attachment(self, key: str, texel_format: str, usage: str, width: int, height: int) -> None:
        self.resources[key] = ImageDescription(
            kind="image",
            size=4 * width * height,
            usages=[usage],
            format=texel_format,
            view_type="2D",
            width=width,
            height=height,
        )

    def _describe_draw(
        self, index: int, run_pass: RunPass, target: str, pipeline: PipelineDescription
    ) -> DrawDescription:
        """Also sets the graphics state of `pipeline`."""
        inputs, configuration = self.pass_inputs[index], self.configuration
        first_shader, fragment = inputs.shaders[0], inputs.shaders[-1]
        if target == SCREEN_KEY:
            self._add_attachment(target, _SCREEN_FORMAT, "COLOR_ATTACHMENT", *self.size)
        image = self.get_image(target)
        if any(name.endswith("INT") != image["format"].endswith("INT") for name in pipeline["color_formats"][:1]):
            raise UnsupportedRunError(f"the output of `{fragment.label}` does not fit a target of {image['format']}")
        if len(list_located_variables(fragment.entry_point.outputs)) > 1:
            self.assumptions.append(f"only the output of `{fragment.label}` at location 0 is drawn")
        has_depth = pipeline["has_depth"] or bool(inputs.attributes) if run_pass.depth is None else run_pass.depth
        depth_key = f"{target} depth" if has_depth else None
        if depth_key:
            self._add_attachment(depth_key, DEPTH_FORMAT, "DEPTH_STENCIL_ATTACHMENT", image["width"], image["height"])
        index_key = f"pass {index} indices" if run_pass.indices else None
        if index_key:
            self.contents[index_key] = BufferContents(struct.pack(f"<{len(run_pass.indices)}I", *run_pass.indices))
            self._add_buffer(index_key, 4 * len(run_pass.indices), "INDEX_BUFFER")
        pipeline["topology"] = run_pass.topology.upper().replace("-", "_")
        pipeline["color_formats"], pipeline["blend"] = [image["format"]], run_pass.blend
        # The run's image is opaque, like a swapchain.
        pipeline["has_depth"], pipeline["writes_alpha"] = has_depth, target != SCREEN_KEY
        vertex_count, instance_count = self._select_draw_counts(index, run_pass, pipeline)
        y_axis = configuration.y_axis or ("up" if first_shader.module.source is None else "down")
        return DrawDescription(
            target=target,
            depth_target=depth_key,
            clear_color=(*configuration.clear_color, 1) if target == SCREEN_KEY else (0, 0, 0, 0),
            is_y_up=y_axis == "up" or first_shader.stage != "vertex",
            vertex_buffers=[item.name for _, item in inputs.attributes],
            index_buffer=index_key,
            vertex_count=vertex_count,
            instance_count=instance_count,
        )

    def _select_draw_counts(self, index: int, run_pass: RunPass, pipeline: PipelineDescription) -> tuple[int, int]:
        """Return the vertex and instance counts, which must not exceed the buffers. Also sets the attributes' steps."""
        inputs, path = self.pass_inputs[index], ("passes", index)
        names = [variable.name for variable, _ in inputs.attributes]
        per_instance = {
            self._collector.find_name(key, names, (*path, "per-instance"), "vertex input")
            for key in run_pass.per_instance
        }
        vertex_lengths: dict[str, int] = {}
        instance_lengths: dict[str, int] = {}
        for attribute, (variable, item) in zip(pipeline["vertex_attributes"], inputs.attributes, strict=True):
            offset, stride = find_runtime_array(item.layout) or (1, 0)
            if offset or stride < attribute["stride"]:
                message = f"the vertex input `{variable.name}` needs an array of {variable.type}, got {item.type}"
                raise self.configuration.create_error(path, message)
            attribute["stride"], attribute["is_per_instance"] = stride, variable.name in per_instance
            lengths = instance_lengths if attribute["is_per_instance"] else vertex_lengths
            lengths[item.name] = self._count_elements(item) or 0
        vertex_count = run_pass.vertices or len(run_pass.indices) or max(vertex_lengths.values(), default=0)
        if not vertex_count and inputs.shaders[1:]:
            self.assumptions.append(f"`{inputs.shaders[0].label}` draws {_DEFAULT_VERTEX_COUNT} vertices")
        if run_pass.indices and vertex_count > len(run_pass.indices):
            message = f"expected at most the number of indices, {len(run_pass.indices)}"
            raise self.configuration.create_error((*path, "vertices"), message)
        instance_count = run_pass.instances or max(instance_lengths.values(), default=1)
        read_count = max(run_pass.indices) + 1 if run_pass.indices else vertex_count
        for lengths, count in ((vertex_lengths, read_count), (instance_lengths, instance_count)):
            for name, length in lengths.items():
                if length < count:
                    message = f"expected at least {count} elements for the draw, got {length}"
                    raise self.configuration.create_error(("inputs", name), message)
        return vertex_count or _DEFAULT_VERTEX_COUNT, instance_count


def _get_configured_workgroups(run_pass: RunPass) -> tuple[int, ...] | None:
    counts = (run_pass.workgroups,) if isinstance(run_pass.workgroups, int) else run_pass.workgroups
    return (*counts, 1, 1)[:3] if counts else None
