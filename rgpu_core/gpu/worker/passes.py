"""A pipeline with its bound resources, which records one dispatch or one draw."""

from collections.abc import Mapping, Sequence

from .binding import VulkanObject, vk
from .logical_device import ObjectScope
from .pipeline import Pipeline
from .protocol import DescriptorDescription, DrawDescription, PassDescription


class BoundPass:
    """`resources` has the `Buffer`, the `Image` or the sampler handle of each key."""

    def __init__(
        self,
        scope: ObjectScope,
        description: PassDescription,
        pipeline: Pipeline,
        resources: Mapping[str, VulkanObject],
    ) -> None:
        self._description, self._pipeline, self._resources = description, pipeline, resources
        self._sets = self._create_descriptor_sets(scope) if pipeline.set_layouts else []
        if draw := description["draw"]:
            target = resources[draw["target"]]
            self._area = vk.VkRect2D(extent=vk.VkExtent2D(width=target.width, height=target.height))
            self._framebuffer = scope.create_object(
                "Framebuffer",
                renderPass=pipeline.render_pass,
                pAttachments=[resources[key].view for key in (draw["target"], draw["depth_target"]) if key],
                width=target.width,
                height=target.height,
                layers=1,
            )

    def record(
        self, commands: VulkanObject, push_constants: bytes, cleared_targets: set[str], *, is_empty: bool = False
    ) -> None:
        """A draw clears its targets unless they are in `cleared_targets`, and adds them.

        If `is_empty`, a draw has one vertex, which is an incomplete primitive.
        """
        pipeline, sets = self._pipeline, self._sets
        vk.vkCmdBindPipeline(commands, pipeline.bind_point, pipeline.handle)
        if sets:
            vk.vkCmdBindDescriptorSets(commands, pipeline.bind_point, pipeline.layout, 0, len(sets), sets, 0, None)
        if size := len(push_constants):
            vk.vkCmdPushConstants(commands, pipeline.layout, pipeline.stage_flags, 0, size, push_constants)
        if not (draw := self._description["draw"]):
            vk.vkCmdDispatch(commands, *self._description["workgroups"])
            return
        begin_info = vk.VkRenderPassBeginInfo(
            renderPass=pipeline.render_pass, framebuffer=self._framebuffer, renderArea=self._area
        )
        vk.vkCmdBeginRenderPass(commands, begin_info, vk.VK_SUBPASS_CONTENTS_INLINE)
        self._record_clear(commands, draw, cleared_targets)
        self._record_draw(
            commands, draw | {"index_buffer": None, "vertex_count": 1, "instance_count": 1} if is_empty else draw
        )
        vk.vkCmdEndRenderPass(commands)

    def _record_clear(self, commands: VulkanObject, draw: DrawDescription, cleared_targets: set[str]) -> None:
        color = vk.VkClearColorValue(float32=tuple(draw["clear_color"]))
        depth = vk.VkClearDepthStencilValue(depth=1.0)
        for key, aspect, value in (
            (draw["target"], vk.VK_IMAGE_ASPECT_COLOR_BIT, vk.VkClearValue(color=color)),
            (draw["depth_target"], vk.VK_IMAGE_ASPECT_DEPTH_BIT, vk.VkClearValue(depthStencil=depth)),
        ):
            if key and key not in cleared_targets:
                cleared_targets.add(key)
                attachment = vk.VkClearAttachment(aspectMask=aspect, clearValue=value)
                vk.vkCmdClearAttachments(commands, 1, attachment, 1, vk.VkClearRect(rect=self._area, layerCount=1))

    def _record_draw(self, commands: VulkanObject, draw: DrawDescription) -> None:
        extent = self._area.extent
        y, height = (extent.height, -extent.height) if draw["is_y_up"] else (0, extent.height)
        vk.vkCmdSetViewport(commands, 0, 1, vk.VkViewport(y=y, width=extent.width, height=height, maxDepth=1.0))
        vk.vkCmdSetScissor(commands, 0, 1, self._area)
        if handles := [self._resources[key].handle for key in draw["vertex_buffers"]]:
            vk.vkCmdBindVertexBuffers(commands, 0, len(handles), handles, [0] * len(handles))
        if key := draw["index_buffer"]:
            vk.vkCmdBindIndexBuffer(commands, self._resources[key].handle, 0, vk.VK_INDEX_TYPE_UINT32)
            vk.vkCmdDrawIndexed(commands, draw["vertex_count"], draw["instance_count"], 0, 0, 0)
        else:
            vk.vkCmdDraw(commands, draw["vertex_count"], draw["instance_count"], 0, 0)

    def _create_descriptor_sets(self, scope: ObjectScope) -> VulkanObject:
        descriptors, layouts = self._pipeline.description["descriptors"], self._pipeline.set_layouts
        types = [getattr(vk, f"VK_DESCRIPTOR_TYPE_{descriptor['type']}") for descriptor in descriptors]
        sizes = [
            vk.VkDescriptorPoolSize(type=descriptor_type, descriptorCount=descriptor["count"])
            for descriptor, descriptor_type in zip(descriptors, types, strict=True)
        ]
        pool = scope.create_object("DescriptorPool", maxSets=len(layouts), pPoolSizes=sizes)
        allocate_info = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        vk.vkAllocateDescriptorSets(scope.device.handle, allocate_info, sets := vk.create_array("uint64", len(layouts)))
        writes = [
            vk.VkWriteDescriptorSet(
                dstSet=sets[descriptor["set"]],
                dstBinding=descriptor["binding"],
                descriptorType=descriptor_type,
                **_describe_resources(descriptor, [self._resources[key] for key in keys]),
            )
            for descriptor, descriptor_type, keys in zip(
                descriptors, types, self._description["resources"], strict=True
            )
        ]
        vk.vkUpdateDescriptorSets(scope.device.handle, len(writes), writes, 0, None)
        return sets


def _describe_resources(descriptor: DescriptorDescription, resources: Sequence[VulkanObject]) -> dict[str, object]:
    """Return the members of a VkWriteDescriptorSet. Every element of a descriptor array gets the same resource."""
    resource, descriptor_type = resources[0], descriptor["type"]
    if descriptor_type.endswith("BUFFER"):
        buffer_info = vk.VkDescriptorBufferInfo(buffer=resource.handle, range=resource.size)
        return {"pBufferInfo": [buffer_info] * descriptor["count"]}
    image_info = vk.VkDescriptorImageInfo(
        sampler=resources[-1] if descriptor_type.endswith("SAMPLER") else 0,
        imageView=resource.view if "IMAGE" in descriptor_type else 0,
        imageLayout=vk.VK_IMAGE_LAYOUT_GENERAL,
    )
    return {"pImageInfo": [image_info] * descriptor["count"]}
