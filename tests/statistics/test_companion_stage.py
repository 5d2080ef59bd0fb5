"""The generated stages pass spirv-val, and match the interface of the stage that they accompany."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rgpu_core.gpu.pipelines import list_located_variables
from rgpu_core.gpu.statistics.companion_stage import UnsupportedInterfaceError, create_companion_stage
from rgpu_core.inspect.model import EntryPointInfo, InterfaceVariable
from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from tests.support import assert_valid_module

_SCALARS = st.sampled_from([f"{kind}{width}" for kind in "fui" for width in (16, 32, 64)])
_ELEMENTS = _SCALARS | st.builds("vec{}<{}>".format, st.integers(2, 4), _SCALARS) | st.just("mat2x3<f32>")
_TYPES = _ELEMENTS | st.builds("[{}; {}]".format, _ELEMENTS, st.integers(1, 3))


def create_entry_point(model, type_names):
    variables = tuple(
        InterfaceVariable(name="", type=name, location=8 * index) for index, name in enumerate(type_names)
    )
    return EntryPointInfo(name="main", execution_model=model, id=1, inputs=variables, outputs=variables)


@settings(max_examples=30)
@given(st.sampled_from(["Vertex", "Fragment"]), st.lists(_TYPES, max_size=4))
def test_companion_is_valid_and_has_the_same_interface(tools, model, type_names):
    entry_point = create_entry_point(model, type_names)
    data, _ = create_companion_stage(entry_point)
    assert_valid_module(tools, data, "vulkan1.1")
    (companion,) = reflect_module(ModuleIndex(Module.from_bytes(data, "companion"))).entry_points
    variables = list_located_variables(companion.inputs if model == "Vertex" else companion.outputs)
    assert [(item.location, item.type) for item in variables] == [
        (item.location, item.type) for item in entry_point.inputs
    ]


@pytest.mark.parametrize("type_name", ["Light", "[f32; _]", "[[vec4<f32>; 100000]; 100000]"])
def test_struct_and_oversized_variables_are_rejected(type_name):
    with pytest.raises(UnsupportedInterfaceError, match="variable of type"):
        create_companion_stage(create_entry_point("Fragment", [type_name]))
