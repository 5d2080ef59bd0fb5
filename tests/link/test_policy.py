"""The origin of a base module determines the link policy."""

from msgspec.structs import replace

from rgpu_core.link.linker import Linker
from tests.link.helpers import link_single_module


def test_rule_output_links_like_a_file(demo_linker, demo_base_module):
    data = link_single_module(demo_linker, None, entry_points=["advance"]).data
    rust_module, rule_module, file_module = (
        link_single_module(Linker(data, "input.spv", base_module), None, target="spv1.3")
        for base_module in (demo_base_module, replace(demo_base_module, origin="rule"), None)
    )
    assert rule_module == file_module
    assert rule_module.data != rust_module.data
