"""The document of `capabilities`."""

from rgpu_core.schema.document import Document


class CapabilityDocument(Document):
    name: str
    # Empty for an uncommon capability.
    description: str
    # A sentence that names what a Vulkan host must enable.
    host_requirement: str


class CapabilitiesDocument(Document):
    capabilities: list[CapabilityDocument]
