"""A module of SPV_ARM_graph, which is encoded here because the pinned assembler may predate the extension."""

import pytest

from rgpu_core import InputError, link_file
from rgpu_core.spirv.builder import encode_capability, encode_extension
from rgpu_core.spirv.grammar import Decoration, MemoryModel, Op, StorageClass
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.operands import encode_string
from tests.support import run_command

UINT, TENSOR, POINTER, SOURCE, TARGET, GRAPH_TYPE, GRAPH, ZERO, VALUE = range(1, 10)
INSTRUCTIONS = [
    *map(encode_capability, ("Shader", "GraphARM", "TensorsARM", "VulkanMemoryModel")),
    *map(encode_extension, ("SPV_ARM_graph", "SPV_ARM_tensors")),
    (Op.MemoryModel, 0, MemoryModel.Vulkan),
    *[(Op.Decorate, variable, Decoration.DescriptorSet, 0) for variable in (SOURCE, TARGET)],
    (Op.Decorate, SOURCE, Decoration.Binding, 0),
    (Op.Decorate, TARGET, Decoration.Binding, 1),
    (Op.TypeInt, UINT, 32, 0),
    (Op.Constant, UINT, ZERO, 0),
    (Op.TypeTensorARM, TENSOR, UINT),
    (Op.TypePointer, POINTER, StorageClass.UniformConstant, TENSOR),
    *[(Op.Variable, POINTER, variable, StorageClass.UniformConstant) for variable in (SOURCE, TARGET)],
    (Op.TypeGraphARM, GRAPH_TYPE, 1, TENSOR, TENSOR),
    (Op.GraphEntryPointARM, GRAPH, *encode_string("identity"), SOURCE, TARGET),
    (Op.GraphARM, GRAPH_TYPE, GRAPH),
    (Op.GraphInputARM, TENSOR, VALUE, ZERO),
    (Op.GraphSetOutputARM, VALUE, ZERO),
    (Op.GraphEndARM,),
]


@pytest.fixture
def graph_path(tmp_path):
    module = Module(name="graph", version=(1, 6), generator=0, bound=VALUE + 1, instructions=INSTRUCTIONS)
    (tmp_path / "graph.spv").write_bytes(module.to_bytes())
    return tmp_path / "graph.spv"


def test_inspect_reports_a_graph_entry_point(graph_path):
    (entry_point,) = run_command("inspect", graph_path, "--json").document["entry_points"]
    assert (entry_point["name"], entry_point["execution_model"]) == ("identity", "GraphARM")
    assert [binding["binding"] for binding in entry_point["bindings"]] == [0, 1]
    assert "identity" in run_command("inspect", graph_path).stdout


def test_link_refuses_a_graph(graph_path, tools):
    with pytest.raises(InputError, match="cannot link a module that has a graph"):
        link_file(graph_path)
