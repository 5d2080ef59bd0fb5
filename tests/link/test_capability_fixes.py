"""The fixes and host requirements that are reported for capabilities the user did not request."""

import pytest

from rgpu_core.base.errors import BuildError
from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.spirv.module import Module
from tests.link.helpers import link_bytes, link_single_module

SUBGROUP_SIZE_SOURCE = """\
#extension GL_KHR_shader_subgroup_basic : require
layout(binding = 0) buffer Output { uint n; };
void main() {
    n = gl_SubgroupSize;
}
"""


def test_subgroup_built_in_error_has_line_and_only_the_vulkan_capability(glsl_compiler, tools):
    with pytest.raises(BuildError) as error_info:
        link_bytes(glsl_compiler("comp", SUBGROUP_SIZE_SOURCE, flags=["-g"]), tools, capabilities=[])
    (diagnostic,) = error_info.value.diagnostics
    assert [fix.value for fix in diagnostic.fixes] == ["GroupNonUniform"]
    assert "n = gl_SubgroupSize;" in diagnostic.rendered
    assert 'set `capabilities = ["GroupNonUniform"]` in [package.metadata.rgpu]' in diagnostic.rendered
    assert "Kernel" not in diagnostic.rendered


def test_fix_extends_existing_capability_list(glsl_compiler, tools):
    with pytest.raises(BuildError) as error_info:
        link_bytes(glsl_compiler("comp", SUBGROUP_SIZE_SOURCE), tools, capabilities=["Int8"])
    (diagnostic,) = error_info.value.diagnostics
    assert 'add `"GroupNonUniform"` to the variant\'s `capabilities`' in diagnostic.rendered
    assert "capabilities = [" not in diagnostic.rendered


@pytest.mark.parametrize(
    ("options", "features", "extensions"),
    [
        ({"target": "vulkan1.2"}, ("vulkanMemoryModel",), ()),
        ({"target": "vulkan1.1"}, ("vulkanMemoryModel",), ("VK_KHR_vulkan_memory_model",)),
        ({"target": "vulkan1.1", "lower_memory_model": True}, (), ()),
    ],
)
def test_host_requirements_include_implicit_memory_model(demo_linker, tools, options, features, extensions):
    module = link_single_module(demo_linker, tools, entry_points=["draw::fragment"], **options)
    requirements = reflect_module(Module.from_bytes(module.data, "fragment"), target=module.target).requires
    assert (requirements.features, requirements.extensions) == (features, extensions)
