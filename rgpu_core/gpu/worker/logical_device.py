"""A logical device with one queue, and scopes that own its objects."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from .binding import VulkanObject, vk
from .physical_device import query_extensions

_CORE_FEATURES = "VkPhysicalDeviceFeatures"
# Vulkan requires this extension to be enabled if the device has it.
_PORTABILITY_EXTENSION = "VK_KHR_portability_subset"


class LogicalDevice:
    def __init__(self, physical: VulkanObject, features: Iterable[tuple[str, str]], extensions: Iterable[str]) -> None:
        self.physical = physical
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(physical)
        # Every device that supports graphics has a family that also supports compute.
        self.family_index, family = next(
            (index, family)
            for flags in (vk.VK_QUEUE_COMPUTE_BIT | vk.VK_QUEUE_GRAPHICS_BIT, vk.VK_QUEUE_COMPUTE_BIT)
            for index, family in enumerate(families)
            if family.queueFlags & flags == flags
        )
        self.supports_graphics = bool(family.queueFlags & vk.VK_QUEUE_GRAPHICS_BIT)
        self.timestamp_bits: int = family.timestampValidBits
        properties = vk.vkGetPhysicalDeviceProperties2(physical).properties
        self.is_cpu: bool = properties.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU
        self.tick_seconds: float = properties.limits.timestampPeriod * 1e-9
        memory = vk.vkGetPhysicalDeviceMemoryProperties(physical)
        self.memory_types = memory.memoryTypes[: memory.memoryTypeCount]
        queue_info = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.family_index, pQueuePriorities=[1.0])
        portability = query_extensions(physical).keys() & {_PORTABILITY_EXTENSION}
        create_info = vk.VkDeviceCreateInfo(
            pNext=_create_feature_chain(features),
            pQueueCreateInfos=[queue_info],
            ppEnabledExtensionNames=sorted({*extensions, *portability}),
        )
        self.handle = vk.vkCreateDevice(physical, create_info, None)
        self._queue = vk.vkGetDeviceQueue(self.handle, self.family_index, 0)

    def execute_commands(self, command_buffer: VulkanObject) -> None:
        vk.vkQueueSubmit(self._queue, 1, vk.VkSubmitInfo(pCommandBuffers=[command_buffer]), 0)
        vk.vkQueueWaitIdle(self._queue)


class ObjectScope(ExitStack[None]):
    """Creates objects of `device`, and destroys them when it is closed."""

    def __init__(self, device: LogicalDevice) -> None:
        super().__init__()
        self.device = device

    def create_object(self, kind: str, **members: object) -> VulkanObject:
        """Call `vkCreate<kind>` with a `Vk<kind>CreateInfo` of `members`."""
        create_info = getattr(vk, f"Vk{kind}CreateInfo")(**members)
        handle = getattr(vk, f"vkCreate{kind}")(self.device.handle, create_info, None)
        self.callback(getattr(vk, f"vkDestroy{kind}"), self.device.handle, handle, None)
        return handle

    def bind_memory(
        self, kind: str, handle: VulkanObject, required_flags: int, preferred_flags: int = 0
    ) -> VulkanObject:
        """Allocate and return the memory of a `Buffer` or an `Image`. The flags are VkMemoryPropertyFlags."""
        device = self.device
        requirements = getattr(vk, f"vkGet{kind}MemoryRequirements")(device.handle, handle)
        # Vulkan guarantees a device-local type, and a host-coherent one for a buffer. It lists faster types first.
        type_index = next(
            index
            for flags in (required_flags | preferred_flags, required_flags)
            for index, memory_type in enumerate(device.memory_types)
            if requirements.memoryTypeBits >> index & 1 and memory_type.propertyFlags & flags == flags
        )
        allocate_info = vk.VkMemoryAllocateInfo(allocationSize=requirements.size, memoryTypeIndex=type_index)
        memory = vk.vkAllocateMemory(device.handle, allocate_info, None)
        self.callback(vk.vkFreeMemory, device.handle, memory, None)
        getattr(vk, f"vkBind{kind}Memory")(device.handle, handle, memory, 0)
        return memory

    @contextmanager
    def record_commands(self) -> Iterator[VulkanObject]:
        pool = self.create_object("CommandPool", queueFamilyIndex=self.device.family_index)
        allocate_info = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        vk.vkAllocateCommandBuffers(self.device.handle, allocate_info, command_buffers := vk.create_array("handle", 1))
        vk.vkBeginCommandBuffer(command_buffers[0], vk.VkCommandBufferBeginInfo())
        yield command_buffers[0]
        vk.vkEndCommandBuffer(command_buffers[0])


def _create_feature_chain(features: Iterable[tuple[str, str]]) -> VulkanObject:
    members_by_struct: dict[str, dict[str, bool]] = {_CORE_FEATURES: {}}
    for struct_name, member in features:
        members_by_struct.setdefault(struct_name, {})[member] = True
    chain = vk.VkPhysicalDeviceFeatures2(features=vk.VkPhysicalDeviceFeatures(**members_by_struct.pop(_CORE_FEATURES)))
    for struct_name, members in members_by_struct.items():
        chain = getattr(vk, struct_name)(pNext=chain, **members)
    return chain
