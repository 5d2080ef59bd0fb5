"""Buffers and images in device-local memory, each with a staging buffer for uploads and downloads."""

import ctypes
from functools import cached_property

from .binding import VulkanError, VulkanObject, vk
from .logical_device import ObjectScope
from .protocol import DEPTH_FORMAT, BufferDescription, ImageDescription, SamplerDescription

_TRANSFER_USAGES = ("TRANSFER_SRC", "TRANSFER_DST")
_CUBE_FACE_COUNT = 6


class StagingBuffer:
    """`contents` is the mapped memory."""

    def __init__(self, scope: ObjectScope, size: int) -> None:
        usage = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        self.handle = scope.create_object("Buffer", size=size, usage=usage)
        flags = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        memory = scope.bind_memory("Buffer", self.handle, flags, vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT)
        address = vk.vkMapMemory(scope.device.handle, memory, 0, size, 0)
        self.contents = memoryview((ctypes.c_ubyte * size).from_address(address)).cast("B")


class _StagedResource:
    def __init__(self, scope: ObjectScope, size: int) -> None:
        self._scope, self.size = scope, size

    @cached_property
    def staging(self) -> StagingBuffer:
        return StagingBuffer(self._scope, self.size)


class Buffer(_StagedResource):
    def __init__(self, scope: ObjectScope, description: BufferDescription) -> None:
        super().__init__(scope, description["size"])
        usage = sum(getattr(vk, f"VK_BUFFER_USAGE_{name}_BIT") for name in {*description["usages"], *_TRANSFER_USAGES})
        self.handle = scope.create_object("Buffer", size=self.size, usage=usage)
        # Device-local memory makes the timings representative of a real application.
        scope.bind_memory("Buffer", self.handle, vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)

    def record_upload(self, commands: VulkanObject) -> None:
        vk.vkCmdCopyBuffer(commands, self.staging.handle, self.handle, 1, vk.VkBufferCopy(size=self.size))

    def record_download(self, commands: VulkanObject) -> None:
        vk.vkCmdCopyBuffer(commands, self.handle, self.staging.handle, 1, vk.VkBufferCopy(size=self.size))


class Image(_StagedResource):
    """Has one mip level, and one layer unless it is a cube map."""

    def __init__(self, scope: ObjectScope, description: ImageDescription) -> None:
        super().__init__(scope, description["size"])
        _require_format_support(scope, description)
        view_type, image_format = description["view_type"], getattr(vk, f"VK_FORMAT_{description['format']}")
        is_cube, is_depth = view_type.startswith("CUBE"), description["format"] == DEPTH_FORMAT
        layer_count = _CUBE_FACE_COUNT if is_cube else 1
        aspect = vk.VK_IMAGE_ASPECT_DEPTH_BIT if is_depth else vk.VK_IMAGE_ASPECT_COLOR_BIT
        self.width, self.height = description["width"], description["height"]
        extent = vk.VkExtent3D(width=self.width, height=self.height, depth=1)
        usages = {*description["usages"], *_TRANSFER_USAGES}
        self.handle = scope.create_object(
            "Image",
            flags=vk.VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT * is_cube,
            imageType=getattr(vk, f"VK_IMAGE_TYPE_{'2D' if is_cube else view_type.removesuffix('_ARRAY')}"),
            format=image_format,
            extent=extent,
            mipLevels=1,
            arrayLayers=layer_count,
            samples=1,
            usage=sum(getattr(vk, f"VK_IMAGE_USAGE_{name}_BIT") for name in usages),
        )
        scope.bind_memory("Image", self.handle, vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
        self._range = vk.VkImageSubresourceRange(aspectMask=aspect, levelCount=1, layerCount=layer_count)
        layers = vk.VkImageSubresourceLayers(aspectMask=aspect, layerCount=layer_count)
        self._region = vk.VkBufferImageCopy(imageSubresource=layers, imageExtent=extent)
        self.view = scope.create_object(
            "ImageView",
            image=self.handle,
            viewType=getattr(vk, f"VK_IMAGE_VIEW_TYPE_{view_type}"),
            format=image_format,
            subresourceRange=self._range,
        )

    def record_initial_layout(self, commands: VulkanObject) -> None:
        barrier = vk.VkImageMemoryBarrier(
            dstAccessMask=vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
            newLayout=vk.VK_IMAGE_LAYOUT_GENERAL,
            image=self.handle,
            subresourceRange=self._range,
        )
        stages = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
        vk.vkCmdPipelineBarrier(commands, stages, stages, 0, 0, None, 0, None, 1, barrier)

    def record_upload(self, commands: VulkanObject) -> None:
        layout = vk.VK_IMAGE_LAYOUT_GENERAL
        vk.vkCmdCopyBufferToImage(commands, self.staging.handle, self.handle, layout, 1, self._region)

    def record_download(self, commands: VulkanObject) -> None:
        layout = vk.VK_IMAGE_LAYOUT_GENERAL
        vk.vkCmdCopyImageToBuffer(commands, self.handle, layout, self.staging.handle, 1, self._region)


def _require_format_support(scope: ObjectScope, description: ImageDescription) -> None:
    name = description["format"]
    properties = vk.vkGetPhysicalDeviceFormatProperties(scope.device.physical, getattr(vk, f"VK_FORMAT_{name}"))
    for usage in description["usages"]:
        feature = usage if usage.endswith("ATTACHMENT") else f"{usage}_IMAGE"
        if not properties.optimalTilingFeatures & getattr(vk, f"VK_FORMAT_FEATURE_{feature}_BIT"):
            raise VulkanError(f"the device does not support the format {name} for the usage {usage}")


def create_sampler(scope: ObjectScope, description: SamplerDescription) -> VulkanObject:
    texel_filter = getattr(vk, f"VK_FILTER_{description['filter']}")
    address_mode = getattr(vk, f"VK_SAMPLER_ADDRESS_MODE_{description['address_mode']}")
    address_modes = {f"addressMode{axis}": address_mode for axis in "UVW"}
    return scope.create_object("Sampler", magFilter=texel_filter, minFilter=texel_filter, **address_modes)
