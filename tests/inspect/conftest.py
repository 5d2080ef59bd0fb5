import pytest

from rgpu_core.inspect.base_reflection import BaseModuleReflection
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from tests.inspect.helpers import link_with_source_map


@pytest.fixture(scope="session")
def demo_reflection(demo_base_module):
    return BaseModuleReflection(ModuleIndex(Module.from_file(demo_base_module.path)), demo_base_module)


@pytest.fixture(scope="session")
def demo_linked(demo_reflection, tools):
    """The source map and snapshot of the demo's default variant."""
    return link_with_source_map(demo_reflection.base_module, tools)
