"""Prints the driver statistics of the polyfill kernels beside their times on the default Vulkan device.

python -m benchmarks.cost_prediction DIRECTORY    # writes the modules to DIRECTORY unless it exists
"""

import sys
import tempfile
from itertools import batched
from pathlib import Path

from benchmarks.cases.polyfills import KERNEL_DESCRIPTIONS, LOWERINGS, build_kernels, measure_kernels
from rgpu_core import LOCAL_GPU, Job, measure_statistics
from rgpu_core.devices.gpu_models import DEFAULT_GPUS

_VERSIONS = ("native", *LOWERINGS)
_RUN_COUNT = 21


def main(directory: Path) -> None:
    paths = {
        name: {version: directory / f"{name}.{version}.spv" for version in _VERSIONS} for name in KERNEL_DESCRIPTIONS
    }
    if not directory.exists():
        with tempfile.TemporaryDirectory() as build_directory:
            built_modules = build_kernels(Path(build_directory))
        directory.mkdir(parents=True)
        for name, versions in paths.items():
            for version, path in versions.items():
                path.write_bytes(built_modules[name][version])
    modules = {
        name: {version: path.read_bytes() for version, path in versions.items()} for name, versions in paths.items()
    }
    print(f"Each figure is {', '.join(_VERSIONS)}.")
    for name, rows in zip(
        paths, batched(measure_kernels(modules, _RUN_COUNT), len(LOWERINGS), strict=True), strict=True
    ):
        timings = (rows[0].baseline, *(row.timing for row in rows))
        times = (
            f"{timing.median * 1e3:.4f} ({timing.fastest * 1e3:.4f} to {timing.slowest * 1e3:.4f})"
            for timing in timings
            if timing
        )
        print(f"{name}: {', '.join(times)} ms, {rows[0].remark.partition(', ')[2]}")
        results = measure_statistics(list(paths[name].values()), (LOCAL_GPU, *DEFAULT_GPUS), install=False, job=Job())
        for versions_on_gpu in zip(*results, strict=True):
            native = versions_on_gpu[0]
            metric_texts = (
                f"{metric} {[getattr(result, metric) for result in versions_on_gpu]}"
                for metric in ("instructions", "registers", "code_bytes")
            )
            print(f"  {native.gpu}: {native.message or f'{", ".join(metric_texts)}; {native.driver}'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
