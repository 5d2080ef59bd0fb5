from pathlib import Path

from rgpu_core.inspect.model import Binding, EntryPointInfo, ModuleInfo
from rgpu_core.link.model import LinkedEntryPoint, LinkedModule
from rgpu_core.output.model import BuiltModule, VariantOutput
from rgpu_core.settings.model import LinkOptions, Variant
from rgpu_core.spirv.targets import DEFAULT_TARGET
from rgpu_core.workspace.model import Crate


def create_split_output(names, *, crate="kernels", variant="default", directory=Path("/crate"), binding_names=()):
    """Create an output with a module for each name. The module data is its index, not valid SPIR-V."""
    bindings = tuple(
        Binding(set=0, binding=position, name=name, descriptor_type="STORAGE_BUFFER")
        for position, name in enumerate(binding_names)
    )
    modules = []
    for position, name in enumerate(names):
        entry = EntryPointInfo(name=name, execution_model="GLCompute", id=1, bindings=bindings)
        linked_module = LinkedModule(
            data=position.to_bytes(4, "little"),
            target=DEFAULT_TARGET,
            entry_points=(LinkedEntryPoint(name, "GLCompute"),),
            optimized=True,
            validated=True,
        )
        info_fields = {"bytes": 4, "target": "", "spirv_version": "", "memory_model": "", "capabilities": ()}
        modules.append(
            BuiltModule(name, linked_module, ModuleInfo(**info_fields, extensions=(), entry_points=(entry,)))
        )
    return VariantOutput(
        crate=Crate(
            name=crate, path=directory / crate, manifest_path=directory / "Cargo.toml", workspace_root=directory
        ),
        variant=Variant(name=variant, link=LinkOptions(target=DEFAULT_TARGET, multimodule=True)),
        modules=tuple(modules),
    )
