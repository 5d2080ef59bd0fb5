"""Links and inspects SPIR-V files from any compiler, without a workspace."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.errors import InputError
from rgpu_core.base.files import file_has_content, read_bytes, require_directory, write_files_atomic
from rgpu_core.base.job import Job
from rgpu_core.build.device_loader import DeviceProfileLoader
from rgpu_core.events import Diagnosed
from rgpu_core.inspect.model import ModuleInfo
from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.inspect.sizes import SizeReport, measure_sizes
from rgpu_core.inspect.source_map import SourceMap
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import MAX_BYTES, Module
lazy from rgpu_core.build.device_compatibility import require_device_compatibility
lazy from rgpu_core.build.parsed_module import ParsedModule
lazy from rgpu_core.devices.built_in import BUILT_IN_DEVICES
lazy from rgpu_core.devices.model import DeviceCompatibility
lazy from rgpu_core.inspect.compatibility import evaluate_compatibility
lazy from rgpu_core.inspect.diff import ModuleSnapshot
lazy from rgpu_core.output.model import BuiltModule
lazy from rgpu_core.output.writer import get_module_files, write_split_modules
lazy from rgpu_core.settings.resolve import resolve_link_options
lazy from rgpu_core.settings.schema import Overrides
lazy from rgpu_core.toolchain.spirv_tools import ensure_spirv_tools

type PathLike = str | os.PathLike[str]


class Inspection(Struct, frozen=True):
    info: ModuleInfo
    sizes: SizeReport


def read_source_map(file: PathLike) -> SourceMap:
    """Map the instructions of `file` to source lines, using the line information that it contains."""
    path = Path(file).absolute()
    return SourceMap(ModuleIndex(Module.from_bytes(read_bytes(path, limit=MAX_BYTES), str(path))))


def inspect_file(file: PathLike) -> Inspection:
    """Reflect and measure `file`. Requires no tool and no toolchain."""
    source_map = read_source_map(file)
    return Inspection(reflect_module(source_map.index), measure_sizes(source_map))


def create_file_snapshot(file: PathLike) -> ModuleSnapshot:
    inspection = inspect_file(file)
    return ModuleSnapshot(str(file), (inspection.info,), inspection.sizes)


def check_device_compatibility(info: ModuleInfo, devices: Sequence[str], job: Job) -> list[DeviceCompatibility]:
    """Evaluate `info` against each of `devices`, or against all built-in profiles if it is empty."""
    loader = DeviceProfileLoader()
    return [evaluate_compatibility(info, loader.load_device(name, job)) for name in devices or BUILT_IN_DEVICES]


def link_file(
    file: PathLike, output: PathLike | None = None, overrides: Overrides | None = None, *, job: Job | None = None
) -> tuple[BuiltModule, ...]:
    """Run the link stage on `file`. Settings that `overrides` omits keep the file's values.

    `output` is the file to write, or the directory if `multimodule` is set. If it is None, nothing is written.
    """
    job, overrides, source = job or Job(), overrides or Overrides(), Path(file).absolute()
    load_device = functools.partial(DeviceProfileLoader().load_device, job=job)
    options = resolve_link_options(overrides, load_device)
    parsed_module = ParsedModule(read_bytes(source, limit=MAX_BYTES), str(source))
    tools = ensure_spirv_tools(job)
    with job.report_stage("link", source.name):
        modules = parsed_module.link(options, source.stem, tools, job, source.name)
    if overrides.device:
        for warning in require_device_compatibility(
            modules, load_device(overrides.device), options, lambda: [parsed_module.linker], job
        ):
            job.emit(Diagnosed(warning))
    if output is None:
        return modules

    destination = Path(output).absolute()
    require_directory(destination.parent)
    if destination.exists() and destination.is_dir() != options.multimodule:
        expected = "a directory, for one module per entry point" if options.multimodule else "a file"
        raise InputError(f"{destination}: the output must be {expected}")
    if options.multimodule:
        paths = write_split_modules(destination, source, options.entry_points, modules, job)
    else:
        paths, files = [destination], get_module_files(modules[0], destination)
        write_files_atomic({path.resolve(): data for path, data in files.items() if not file_has_content(path, data)})
    return tuple(replace(module, path=path) for module, path in zip(modules, paths, strict=True))
