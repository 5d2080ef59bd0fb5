"""Links modules with polyfills and runs them."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from rgpu_core.base.job import Job
from rgpu_core.gpu.runner import run_dispatches
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from tests.link.helpers import link_bytes

ALL_POLYFILLS = frozenset({"int8", "int16", "int64"})
LOWERINGS = {
    "native": {},
    "portable": {"polyfills": ALL_POLYFILLS, "wide_instructions": False},
    "wide": {"polyfills": ALL_POLYFILLS, "wide_instructions": True},
}


def link_with_polyfills(data, tools, polyfills=ALL_POLYFILLS, **options):
    """Return the bytes of the validated module."""
    linked_module = link_bytes(data, tools, polyfills=frozenset(polyfills), **options)
    assert_lowered(linked_module, polyfills)
    return linked_module.data


def assert_lowered(linked, polyfills=ALL_POLYFILLS):
    index = ModuleIndex(Module.from_bytes(linked.data, "polyfilled"))
    assert linked.validated
    assert not [note for note in linked.notes if "spirv-opt" in note], linked.notes
    assert not {name.lower() for name in index.capabilities} & set(polyfills)
    integer_types = [declaration for declaration in index.globals.values() if declaration[0] == Op.TypeInt]
    assert not {f"int{width}" for _, _, width, _ in integer_types} & set(polyfills)


def run_on_vulkan(device, dispatches):
    """Return the buffer contents after each dispatch."""
    results = run_dispatches(device, dispatches, Job(), timeout_seconds=600)
    failures = {index: result.message for index, result in enumerate(results) if not result.ok}
    assert not failures, failures
    return [result.buffers for result in results]


def run_on_wgpu(device, dispatches):
    requests = [
        (dispatch.module, dispatch.entry_point, dispatch.buffers, dispatch.workgroups) for dispatch in dispatches
    ]
    result = subprocess.run(
        [sys.executable, Path(__file__).with_name("wgpu_runner.py")],
        input=pickle.dumps(requests),
        env=os.environ | device.env | {"WGPU_BACKEND_TYPE": "Vulkan"},
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr.decode()[-3000:]
    return pickle.loads(result.stdout)
