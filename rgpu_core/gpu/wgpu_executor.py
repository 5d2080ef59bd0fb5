"""A worker process that runs programs through wgpu. It has the Vulkan worker's protocol, with WGSL text as modules.

Usage: python -m rgpu_core.gpu.wgpu_executor -
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import wgpu  # type: ignore[import-untyped]

from rgpu_core.gpu.worker.binding import VulkanError
from rgpu_core.gpu.worker.main import serve_requests
from rgpu_core.gpu.worker.protocol import (
    DEPTH_FORMAT,
    DrawDescription,
    FrameRequest,
    FrameResponse,
    ImageDescription,
    PassDescription,
    PipelineDescription,
    ResourceDescription,
)

_BUFFER_USAGES = "COPY_SRC|COPY_DST|STORAGE|UNIFORM|VERTEX|INDEX"
_TEXTURE_USAGES = frozendict(SAMPLED="TEXTURE_BINDING", STORAGE="STORAGE_BINDING")
_ADDRESS_MODES = frozendict(REPEAT="repeat", MIRRORED_REPEAT="mirror-repeat", CLAMP_TO_EDGE="clamp-to-edge")
_NUMERIC_FORMATS = frozendict(SFLOAT="float", SRGB="unorm-srgb")
_OPTIONAL_FEATURES = ("immediates", "shader-f16", "subgroup", "texture-adapter-specific-format-features")


class WgpuExecutor:
    def __init__(self) -> None:
        self._device: Any = None
        self._descriptions: Mapping[str, ResourceDescription] = {}
        self._resources: dict[str, Any] = {}
        self._passes: list[tuple[PassDescription, Any, list[Any]]] = []

    def load_program(self, request: Mapping[str, Any]) -> None:
        """`request` is a `LoadRequest` with a `device_name`."""
        with _convert_errors():
            self._device = self._device or _create_device(request["device_name"])
            self._descriptions = request["resources"]
            self._resources = {key: self._create_resource(item) for key, item in self._descriptions.items()}
            self._passes = []
            for description in request["passes"]:
                pipeline = self._create_pipeline(description["pipeline"])
                self._passes.append((description, pipeline, self._create_bind_groups(description, pipeline)))

    def run_frame(self, request: FrameRequest) -> FrameResponse:
        queue, downloads = self._device.queue, {}
        with _convert_errors():
            for key, data in request["uploads"].items():
                if (description := self._descriptions[key])["kind"] == "image":
                    queue.write_texture({"texture": self._resources[key]}, data, *_describe_copy(description))
                else:
                    queue.write_buffer(self._resources[key], 0, data)
            encoder, cleared_targets = self._device.create_command_encoder(), set[str]()
            for index, _ in request["passes"]:
                self._record_pass(encoder, index, cleared_targets)
            queue.submit([encoder.finish()])
            for key in request["downloads"]:
                if (description := self._descriptions[key])["kind"] == "image":
                    view = queue.read_texture({"texture": self._resources[key]}, *_describe_copy(description))
                else:
                    view = queue.read_buffer(self._resources[key])
                downloads[key] = bytes(view)
        return FrameResponse(downloads=downloads, seconds=[])

    def _create_resource(self, description: ResourceDescription) -> Any:
        if description["kind"] == "buffer":
            return self._device.create_buffer(size=description["size"], usage=_BUFFER_USAGES)
        if description["kind"] == "sampler":
            modes = {f"address_mode_{axis}": _ADDRESS_MODES[description["address_mode"]] for axis in "uvw"}
            texel_filter = description["filter"].lower()
            return self._device.create_sampler(mag_filter=texel_filter, min_filter=texel_filter, **modes)
        usages = (_TEXTURE_USAGES.get(usage, "RENDER_ATTACHMENT") for usage in description["usages"])
        dimension = description["view_type"][:2].lower()
        return self._device.create_texture(
            size=_describe_copy(description)[1],
            dimension=dimension if dimension in ("1d", "3d") else "2d",
            format=_convert_texture_format(description["format"]),
            usage="|".join(("COPY_SRC", *["COPY_DST"] * (description["format"] != DEPTH_FORMAT), *usages)),
        )

    def _create_pipeline(self, description: PipelineDescription) -> Any:
        stages: dict[str, dict[str, Any]] = {
            stage["stage"].lower(): {
                "module": self._device.create_shader_module(code=stage["module"]),
                "entry_point": stage["entry_point"],
            }
            for stage in description["stages"]
        }
        if "compute" in stages:
            return self._device.create_compute_pipeline(layout="auto", **stages)
        stages["vertex"]["buffers"] = [
            {
                "array_stride": attribute["stride"],
                "step_mode": "instance" if attribute["is_per_instance"] else "vertex",
                "attributes": [
                    {
                        "format": _convert_vertex_format(attribute["format"]),
                        "offset": 0,
                        "shader_location": attribute["location"],
                    }
                ],
            }
            for attribute in description["vertex_attributes"]
        ]
        stages["fragment"]["targets"] = [_describe_target(name, description) for name in description["color_formats"]]
        depth = {"format": "depth32float", "depth_write_enabled": True, "depth_compare": "less-equal"}
        primitive = {"topology": (topology := description["topology"].lower().replace("_", "-"))}
        return self._device.create_render_pipeline(
            layout="auto",
            primitive=primitive | ({"strip_index_format": "uint32"} if topology.endswith("strip") else {}),
            depth_stencil=depth if description["has_depth"] else None,
            **stages,
        )

    def _create_bind_groups(self, description: PassDescription, pipeline: Any) -> list[Any]:
        descriptors = description["pipeline"]["descriptors"]
        groups: list[list[object]] = [[] for _ in range(max((item["set"] + 1 for item in descriptors), default=0))]
        for descriptor, (key, *_) in zip(descriptors, description["resources"], strict=True):
            resource, item = self._resources[key], self._descriptions[key]
            if item["kind"] == "image":
                resource = resource.create_view(dimension=item["view_type"].lower().replace("_", "-"))
            elif item["kind"] == "buffer":
                resource = {"buffer": resource}
            groups[descriptor["set"]].append({"binding": descriptor["binding"], "resource": resource})
        return [
            self._device.create_bind_group(layout=pipeline.get_bind_group_layout(index), entries=entries)
            for index, entries in enumerate(groups)
        ]

    def _record_pass(self, encoder: Any, index: int, cleared_targets: set[str]) -> None:
        description, pipeline, bind_groups = self._passes[index]
        draw = description["draw"]
        commands = self._begin_render_pass(encoder, draw, cleared_targets) if draw else encoder.begin_compute_pass()
        commands.set_pipeline(pipeline)
        for group_index, bind_group in enumerate(bind_groups):
            commands.set_bind_group(group_index, bind_group)
        for slot, key in enumerate(draw["vertex_buffers"] if draw else ()):
            commands.set_vertex_buffer(slot, self._resources[key])
        if not draw:
            commands.dispatch_workgroups(*description["workgroups"])
        elif draw["index_buffer"]:
            commands.set_index_buffer(self._resources[draw["index_buffer"]], "uint32")
            commands.draw_indexed(draw["vertex_count"], draw["instance_count"])
        else:
            commands.draw(draw["vertex_count"], draw["instance_count"])
        commands.end()

    def _begin_render_pass(self, encoder: Any, draw: DrawDescription, cleared_targets: set[str]) -> Any:
        def describe_attachment(key: str, prefix: str, clear_value: object) -> dict[str, object]:
            load_operation = "load" if key in cleared_targets else "clear"
            cleared_targets.add(key)
            fields = {"load_op": load_operation, "store_op": "store", "clear_value": clear_value}
            return {"view": self._resources[key].create_view()} | {prefix + name: fields[name] for name in fields}

        return encoder.begin_render_pass(
            color_attachments=[describe_attachment(draw["target"], "", tuple(draw["clear_color"]))],
            depth_stencil_attachment=draw["depth_target"] and describe_attachment(draw["depth_target"], "depth_", 1.0),
        )


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    except wgpu.GPUError as error:
        raise VulkanError(f"wgpu: {' '.join(str(error).split())}") from error


def _create_device(name: str) -> Any:
    for adapter in wgpu.gpu.enumerate_adapters_sync():
        if adapter.info["device"] == name:
            features = [feature for feature in _OPTIONAL_FEATURES if feature in adapter.features]
            return adapter.request_device_sync(required_features=features)
    raise VulkanError(f"wgpu has no adapter named {name}")


def _describe_copy(image: ImageDescription) -> tuple[dict[str, int], Sequence[int]]:
    """Return the data layout and the extent."""
    layer_count = 6 if image["view_type"].startswith("CUBE") else 1
    row_bytes = image["size"] // (image["height"] * layer_count)
    layout = {"offset": 0, "bytes_per_row": row_bytes, "rows_per_image": image["height"]}
    return layout, (image["width"], image["height"], layer_count)


def _split_format(vulkan_format: str) -> tuple[str, str, str]:
    """Return the channels, their width and the numeric format, in WebGPU's spelling."""
    channels, _, numeric_format = vulkan_format.partition("_")
    width = re.findall(r"\d+", channels)[0]
    return channels.replace(width, "").lower(), width, _NUMERIC_FORMATS.get(numeric_format, numeric_format.lower())


def _convert_texture_format(vulkan_format: str) -> str:
    return "depth32float" if vulkan_format == DEPTH_FORMAT else "".join(_split_format(vulkan_format))


def _convert_vertex_format(vulkan_format: str) -> str:
    channels, width, numeric_format = _split_format(vulkan_format)
    return f"{numeric_format}{width}x{len(channels)}".removesuffix("x1")


def _describe_target(vulkan_format: str, description: PipelineDescription) -> dict[str, object]:
    is_additive = description["blend"] == "add"
    alpha = {"operation": "add", "src_factor": "one", "dst_factor": "one" if is_additive else "one-minus-src-alpha"}
    blend = {"color": alpha | {"src_factor": "one" if is_additive else "src-alpha"}, "alpha": alpha}
    return {
        "format": _convert_texture_format(vulkan_format),
        "blend": None if description["blend"] == "none" else blend,
        "write_mask": wgpu.ColorWrite.ALL - wgpu.ColorWrite.ALPHA * (not description["writes_alpha"]),
    }


if __name__ == "__main__":
    serve_requests(WgpuExecutor, {"load": WgpuExecutor.load_program, "frame": WgpuExecutor.run_frame})
