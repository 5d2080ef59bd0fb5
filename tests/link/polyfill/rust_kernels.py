"""The crate in `kernels/`, compiled for the GPU and for the CPU."""

import random
import shutil
import subprocess
from pathlib import Path

from rgpu_core.base.job import Job
from rgpu_core.gpu.model import Dispatch
from tests.link.differential import compile_host_program
from tests.link.helpers import compile_shader_crate, create_link_options, create_linker
from tests.support import MAIN_VERSION, RUST_GPU_VERSION

INVOCATION_COUNT = 1024
# The size in bytes of one buffer element, by kernel.
ELEMENT_SIZES = {
    "scatter_bytes": 1,
    "update_shorts": 2,
    "swizzle_pixels": 3,
    **dict.fromkeys(("update_fields", "copy_records", "update_accounts"), 32),
    **dict.fromkeys(("index_local_arrays", "read_uniform", "read_push_constants", "exchange_workgroup_data"), 8),
}


class KernelCrate:
    def __init__(self, directory):
        shutil.copytree(Path(__file__).with_name("kernels"), directory, dirs_exist_ok=True)
        manifest_path = directory / "Cargo.toml"
        manifest_path.write_text(manifest_path.read_text().replace(MAIN_VERSION, RUST_GPU_VERSION))
        base_module, compiler = compile_shader_crate(directory)
        self._linker = create_linker(base_module)
        host_program = compile_host_program(compiler, directory)
        rng = random.Random(11)
        self._buffers = {
            name: [rng.randbytes(size * INVOCATION_COUNT) for _ in range(2)] for name, size in ELEMENT_SIZES.items()
        }
        self.expected = {
            name: subprocess.check_output([host_program, name], input=b"".join(buffers))
            for name, buffers in self._buffers.items()
        }

    def link_kernels(self, tools, names=ELEMENT_SIZES, **options):
        link_options = create_link_options(auto=True, multimodule=True, entry_points=names, **options)
        return {module.entry_points[0].name: module for module in self._linker.link(link_options, tools, Job())}

    def create_dispatch(self, name, module):
        input_data, output_data = self._buffers[name]
        settings = input_data[:16]
        inputs = {"read_push_constants": {}, "read_uniform": {(0, 0): settings}}.get(name, {(0, 0): input_data})
        return Dispatch(
            module=module,
            entry_point=name,
            buffers=inputs | {(0, 1): output_data},
            push_constants=settings if name == "read_push_constants" else b"",
            workgroups=(INVOCATION_COUNT // 64, 1, 1),
        )
