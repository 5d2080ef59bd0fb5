"""Sets the SPIR-V version. Pruning then updates the interfaces, and inference reports unsupported instructions."""

from rgpu_core.link.config import LinkConfig
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module


def set_version(index: ModuleIndex, config: LinkConfig) -> Module:
    module, version = index.module, config.version
    return module if version == module.version else module.replace_instructions(module.instructions, version=version)
