"""Creates a compute or graphics pipeline from its description. It requires no resources."""

from .binding import VulkanError, VulkanObject, vk
from .logical_device import LogicalDevice, ObjectScope
from .protocol import DEPTH_FORMAT, PipelineDescription, StageDescription


class Pipeline:
    """`flags` are VkPipelineCreateFlags."""

    def __init__(self, device: LogicalDevice, description: PipelineDescription, flags: int = 0) -> None:
        self.description = description
        self._scope = scope = ObjectScope(device)
        stages = [self._create_stage(stage) for stage in description["stages"]]
        self.stage_flags: int = sum(stage.stage for stage in stages)
        set_count = max((descriptor["set"] + 1 for descriptor in description["descriptors"]), default=0)
        self.set_layouts = [self._create_set_layout(set_index) for set_index in range(set_count)]
        push_size = description["push_constant_size"]
        ranges = [vk.VkPushConstantRange(stageFlags=self.stage_flags, size=push_size)] if push_size else []
        self.layout = scope.create_object("PipelineLayout", pSetLayouts=self.set_layouts, pPushConstantRanges=ranges)
        handles = vk.create_array("uint64", 1)
        if self.stage_flags == vk.VK_SHADER_STAGE_COMPUTE_BIT:
            self.bind_point = vk.VK_PIPELINE_BIND_POINT_COMPUTE
            create_info = vk.VkComputePipelineCreateInfo(flags=flags, stage=stages[0], layout=self.layout)
            vk.vkCreateComputePipelines(device.handle, 0, 1, create_info, None, handles)
        elif device.supports_graphics:
            self.bind_point = vk.VK_PIPELINE_BIND_POINT_GRAPHICS
            self.render_pass = self._create_render_pass()
            vk.vkCreateGraphicsPipelines(device.handle, 0, 1, self._describe_graphics(stages, flags), None, handles)
        else:
            raise VulkanError("the device has no graphics queue")
        self.handle = handles[0]
        scope.callback(vk.vkDestroyPipeline, device.handle, self.handle, None)

    def destroy(self) -> None:
        self._scope.close()

    def _create_stage(self, stage: StageDescription) -> VulkanObject:
        entries, data = [], b""
        for spec_id, value in stage["spec_constants"]:
            entries.append(vk.VkSpecializationMapEntry(constantID=spec_id, offset=len(data), size=len(value)))
            data += value
        return vk.VkPipelineShaderStageCreateInfo(
            stage=getattr(vk, f"VK_SHADER_STAGE_{stage['stage']}_BIT"),
            module=self._scope.create_object("ShaderModule", codeSize=len(stage["module"]), pCode=stage["module"]),
            pName=stage["entry_point"],
            pSpecializationInfo=vk.VkSpecializationInfo(pMapEntries=entries, pData=data),
        )

    def _create_set_layout(self, set_index: int) -> VulkanObject:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(
                binding=descriptor["binding"],
                descriptorType=getattr(vk, f"VK_DESCRIPTOR_TYPE_{descriptor['type']}"),
                descriptorCount=descriptor["count"],
                stageFlags=self.stage_flags,
            )
            for descriptor in self.description["descriptors"]
            if descriptor["set"] == set_index
        ]
        return self._scope.create_object("DescriptorSetLayout", pBindings=bindings)

    def _create_render_pass(self) -> VulkanObject:
        """The attachments are the color targets, then the depth target. Every image stays in the general layout."""
        color_formats, has_depth = self.description["color_formats"], self.description["has_depth"]
        layout = vk.VK_IMAGE_LAYOUT_GENERAL
        attachments = [
            vk.VkAttachmentDescription(
                format=getattr(vk, f"VK_FORMAT_{name}"), samples=1, initialLayout=layout, finalLayout=layout
            )
            for name in (*color_formats, *[DEPTH_FORMAT] * has_depth)
        ]
        references = [vk.VkAttachmentReference(attachment=index, layout=layout) for index in range(len(attachments))]
        depth_members = {"pDepthStencilAttachment": references.pop()} if has_depth else {}
        subpass = vk.VkSubpassDescription(pColorAttachments=references, **depth_members)
        return self._scope.create_object("RenderPass", pAttachments=attachments, pSubpasses=[subpass])

    def _describe_graphics(self, stages: list[VulkanObject], flags: int) -> VulkanObject:
        description = self.description
        attributes = list(enumerate(description["vertex_attributes"]))
        vertex_input = vk.VkPipelineVertexInputStateCreateInfo(
            pVertexBindingDescriptions=[
                vk.VkVertexInputBindingDescription(
                    binding=index, stride=attribute["stride"], inputRate=attribute["is_per_instance"]
                )
                for index, attribute in attributes
            ],
            pVertexAttributeDescriptions=[
                vk.VkVertexInputAttributeDescription(
                    location=attribute["location"],
                    binding=index,
                    format=getattr(vk, f"VK_FORMAT_{attribute['format']}"),
                )
                for index, attribute in attributes
            ],
        )
        return vk.VkGraphicsPipelineCreateInfo(
            flags=flags,
            pStages=stages,
            pVertexInputState=vertex_input,
            pInputAssemblyState=vk.VkPipelineInputAssemblyStateCreateInfo(
                topology=getattr(vk, f"VK_PRIMITIVE_TOPOLOGY_{description['topology']}")
            ),
            pViewportState=vk.VkPipelineViewportStateCreateInfo(viewportCount=1, scissorCount=1),
            pRasterizationState=vk.VkPipelineRasterizationStateCreateInfo(lineWidth=1.0),
            pMultisampleState=vk.VkPipelineMultisampleStateCreateInfo(rasterizationSamples=1),
            pDepthStencilState=vk.VkPipelineDepthStencilStateCreateInfo(
                depthTestEnable=description["has_depth"],
                depthWriteEnable=description["has_depth"],
                depthCompareOp=vk.VK_COMPARE_OP_LESS_OR_EQUAL,
            ),
            pColorBlendState=vk.VkPipelineColorBlendStateCreateInfo(
                pAttachments=[_describe_blending(description) for _ in description["color_formats"]]
            ),
            pDynamicState=vk.VkPipelineDynamicStateCreateInfo(
                pDynamicStates=[vk.VK_DYNAMIC_STATE_VIEWPORT, vk.VK_DYNAMIC_STATE_SCISSOR]
            ),
            layout=self.layout,
            renderPass=self.render_pass,
        )


def _describe_blending(description: PipelineDescription) -> VulkanObject:
    is_additive = description["blend"] == "add"
    destination_factor = vk.VK_BLEND_FACTOR_ONE if is_additive else vk.VK_BLEND_FACTOR_ONE_MINUS_SRC_ALPHA
    rgb_mask = vk.VK_COLOR_COMPONENT_R_BIT | vk.VK_COLOR_COMPONENT_G_BIT | vk.VK_COLOR_COMPONENT_B_BIT
    return vk.VkPipelineColorBlendAttachmentState(
        blendEnable=description["blend"] != "none",
        srcColorBlendFactor=vk.VK_BLEND_FACTOR_ONE if is_additive else vk.VK_BLEND_FACTOR_SRC_ALPHA,
        dstColorBlendFactor=destination_factor,
        srcAlphaBlendFactor=vk.VK_BLEND_FACTOR_ONE,
        dstAlphaBlendFactor=destination_factor,
        colorWriteMask=rgb_mask | vk.VK_COLOR_COMPONENT_A_BIT * description["writes_alpha"],
    )
