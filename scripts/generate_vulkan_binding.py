"""Generates the GPU worker's Vulkan binding table from the registry in PyPI's `vulkan-object`.

    python -m scripts.generate_vulkan_binding

To use more of Vulkan, extend `COMMANDS`, and `EXTENSION_STRUCTS` for a struct that is only reachable through `pNext`.
The types and constants that they refer to are added automatically. `rgpu_core/gpu/worker/binding.py` loads the table
and documents its format.
"""

import json
import re
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from vulkan_object import get_vulkan_object

OUTPUT_PATH = Path(__file__).resolve().parent.parent / "rgpu_core/gpu/worker/generated/vulkan.json"

COMMANDS = """
    vkCreateInstance vkEnumerateInstanceExtensionProperties vkEnumeratePhysicalDevices
    vkEnumerateDeviceExtensionProperties vkGetPhysicalDeviceFeatures2 vkGetPhysicalDeviceProperties2
    vkGetPhysicalDeviceMemoryProperties vkGetPhysicalDeviceQueueFamilyProperties
    vkCreateDevice vkDestroyDevice vkGetDeviceQueue vkQueueSubmit vkQueueWaitIdle
    vkCreateBuffer vkDestroyBuffer vkGetBufferMemoryRequirements vkBindBufferMemory
    vkAllocateMemory vkFreeMemory vkMapMemory
    vkCreateShaderModule vkDestroyShaderModule vkCreatePipelineLayout vkDestroyPipelineLayout
    vkCreateComputePipelines vkDestroyPipeline
    vkCreateDescriptorSetLayout vkDestroyDescriptorSetLayout vkCreateDescriptorPool vkDestroyDescriptorPool
    vkAllocateDescriptorSets vkUpdateDescriptorSets
    vkCreateQueryPool vkDestroyQueryPool vkGetQueryPoolResults
    vkCreateCommandPool vkDestroyCommandPool vkAllocateCommandBuffers vkBeginCommandBuffer vkEndCommandBuffer
    vkCmdBindPipeline vkCmdBindDescriptorSets vkCmdPushConstants vkCmdDispatch vkCmdCopyBuffer vkCmdPipelineBarrier
    vkCmdResetQueryPool vkCmdWriteTimestamp vkCmdFillBuffer
    vkGetPhysicalDeviceFormatProperties vkCreateImage vkDestroyImage vkGetImageMemoryRequirements vkBindImageMemory
    vkCreateImageView vkDestroyImageView vkCreateSampler vkDestroySampler vkCmdCopyBufferToImage vkCmdCopyImageToBuffer
    vkCreateGraphicsPipelines vkCreateRenderPass vkDestroyRenderPass vkCreateFramebuffer vkDestroyFramebuffer
    vkCmdBeginRenderPass vkCmdEndRenderPass vkCmdClearAttachments vkCmdSetViewport vkCmdSetScissor
    vkCmdBindVertexBuffers vkCmdBindIndexBuffer vkCmdDraw vkCmdDrawIndexed
    vkGetPipelineExecutablePropertiesKHR vkGetPipelineExecutableStatisticsKHR
    vkGetPipelineExecutableInternalRepresentationsKHR
"""
# Every struct that extends VkPhysicalDeviceFeatures2 is included too, since a module can require any feature.
EXTENSION_STRUCTS = """
    VkPhysicalDeviceDriverProperties VkPhysicalDeviceFloatControlsProperties VkPhysicalDeviceMeshShaderPropertiesEXT
    VkPhysicalDeviceSubgroupProperties VkPhysicalDeviceVulkan11Properties VkPhysicalDeviceVulkan12Properties
    VkPhysicalDeviceVulkan13Properties
"""

_SCALAR_TYPES = {
    **{f"{sign}int{width}_t": f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64)},
    **{name: name for name in ("void", "char", "float", "double", "size_t")},
    "VkBool32": "bool32",
    "VkSampleMask": "uint32",
    "VkDeviceSize": "uint64",
    "VkDeviceAddress": "uint64",
}


class BindingTableBuilder:
    def __init__(self) -> None:
        self._registry = get_vulkan_object()
        self._structure_types = {field.name: field.value for field in self._registry.enums["VkStructureType"].fields}
        self.commands: dict[str, list[str]] = {}
        self.structs: dict[str, list[int | str | None]] = {}
        self.enums: dict[str, dict[str, int]] = {}

    def add_command(self, name: str) -> None:
        command = self._registry.commands[name]
        self.commands[name] = [self._add_type(command.returnType), *map(self._format_declaration, command.params)]

    def add_struct(self, name: str) -> None:
        struct = self._registry.structs[name]
        if any(member.bitFieldWidth for member in struct.members):
            raise ValueError(f"{name} has bit fields, which the binding does not support")
        if name not in self.structs:
            self.structs[name] = ["union" if struct.union else self._structure_types.get(struct.sType)]
            self.structs[name] += map(self._format_declaration, struct.members[2 if struct.sType else 0 :])

    def list_feature_structs(self) -> list[str]:
        structs = self._registry.structs.values()
        return sorted(struct.name for struct in structs if "VkPhysicalDeviceFeatures2" in (struct.extends or ()))

    def _format_declaration(self, declaration: Any) -> str:
        """Format a struct member or a command parameter as `name type [count]`."""
        type_name = self._add_type(declaration.type) + "*" * declaration.fullType.count("*")
        for size in declaration.fixedSizeArray:
            type_name += f"[{size if size.isdigit() else self._registry.constants[size].value}]"
        count_name = (declaration.pointer and declaration.length) or ""
        return f"{declaration.name} {type_name} {count_name.replace(' ', '')}".rstrip()

    def _add_type(self, name: str) -> str:
        """Add the struct or the constants that `name` defines, and return the type's name in the table."""
        registry = self._registry
        if name in registry.structs:
            self.add_struct(name)
            return name
        if name in registry.handles:
            return "handle" if registry.handles[name].dispatchable else "uint64"
        if name in registry.enums:
            self._add_constants(name, registry.enums[name].fields)
            return "VkResult" if name == "VkResult" else "int32"
        if name in registry.bitmasks:
            self._add_constants(name, registry.bitmasks[name].flags)
            return f"uint{registry.bitmasks[name].bitWidth}"
        if name in registry.flags:
            flags = registry.flags[name]
            return self._add_type(flags.bitmaskName) if flags.bitmaskName else f"uint{flags.bitWidth}"
        return "handle" if name.startswith("PFN_") else _SCALAR_TYPES[name]

    def _add_constants(self, enum_name: str, constants: Iterable[Any]) -> None:
        self.enums[enum_name] = {constant.name: constant.value for constant in constants}


def generate_table(commands: str = COMMANDS, extension_structs: str = EXTENSION_STRUCTS) -> str:
    """Return the table as JSON text. Both parameters are names separated by whitespace."""
    builder = BindingTableBuilder()
    feature_structs = builder.list_feature_structs()
    for name in commands.split():
        builder.add_command(name)
    for name in (*extension_structs.split(), *feature_structs):
        builder.add_struct(name)
    package = distribution("vulkan-object")
    registry_text = Path(str(package.locate_file("vulkan_object/vk.xml"))).read_text(encoding="utf-8")
    notice = {
        "source": f"Generated by scripts/generate_vulkan_binding.py from vk.xml in vulkan-object {package.version}.",
        "copyright": " ".join(re.findall(r"<comment>(.*?)</comment>", registry_text, re.DOTALL)[0].split()),
    }
    features = {name: builder.structs.pop(name) for name in feature_structs}
    sections: dict[str, dict[str, Any]] = {
        "notice": notice,
        "commands": builder.commands,
        "structs": builder.structs,
        "features": features,
        "enums": builder.enums,
    }
    return "{\n" + ",\n".join(f'"{name}":{_format_section(rows)}' for name, rows in sections.items()) + "}\n"


def _format_section(rows: dict[str, Any]) -> str:
    lines = (f'"{name}":{json.dumps(row, separators=(",", ":"))}' for name, row in sorted(rows.items()))
    return "{\n" + ",\n".join(lines) + "}"


if __name__ == "__main__":
    OUTPUT_PATH.write_bytes(generate_table().encode())
