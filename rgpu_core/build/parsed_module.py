"""A SPIR-V module that is parsed once, and then linked and reflected for many variants."""

from collections.abc import Iterable

from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheEntry
from rgpu_core.compile.model import BaseModule
from rgpu_core.inspect.base_reflection import BaseModuleReflection
from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.link.linker import Linker
from rgpu_core.link.model import LinkedModule
from rgpu_core.output.file_names import format_source_module_name
from rgpu_core.output.model import BuiltModule
from rgpu_core.settings.model import LinkOptions
from rgpu_core.spirv.module import Module
from rgpu_core.toolchain.model import SpirvTools


class ParsedModule:
    """`name` identifies the module in messages. `base_module` is None for a file that the user supplied."""

    def __init__(self, data: bytes, name: str, base_module: BaseModule | None = None) -> None:
        self.base_module = base_module
        self.linker = Linker(data, name, base_module)
        self._source_name = base_module.source_name if base_module else None
        self._reflection = BaseModuleReflection(self.linker.index, base_module) if base_module else None

    def link(
        self,
        options: LinkOptions,
        default_name: str,
        tools: SpirvTools | None,
        job: Job,
        subject: str,
        previous_modules: Iterable[LinkedModule] = (),
    ) -> tuple[BuiltModule, ...]:
        modules = []
        for linked_module in self.linker.link(options, tools, job, subject, previous_modules):
            module = Module.from_bytes(linked_module.data, subject)
            info = reflect_module(module, self._reflection, target=linked_module.target, validator=options.validator)
            name = linked_module.entry_points[0].name
            if self._source_name is not None:
                split = options.multimodule and len(self.linker.index.entry_points) > 1
                name = format_source_module_name(self._source_name, name, split=split)
            elif not options.multimodule:
                name = default_name
            modules.append(BuiltModule(name, linked_module, info, source=self._source_name))
        return tuple(modules)


def parse_base_module(base_module: BaseModule) -> ParsedModule:
    if (data := CacheEntry(base_module.path).read_blob(base_module.digest)) is None:
        raise NotReadyError(f"{base_module.path}: the cached module has changed", hint="build again")
    return ParsedModule(data, base_module.source_name or "the compiled crate", base_module)
