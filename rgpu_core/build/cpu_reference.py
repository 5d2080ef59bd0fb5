"""Runs a dispatch of a Rust compute entry point on the CPU, as the reference of `verify --cpu`."""

import json
import re
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from rgpu_core.base.errors import BuildError
from rgpu_core.base.job import Job
from rgpu_core.base.processes import ProcessResult
from rgpu_core.build.plan import VariantPlan
from rgpu_core.compile.model import RustUnit
from rgpu_core.compile.rust.cpu_library import LIBRARY_NAME, CpuLibrary, build_cpu_library
from rgpu_core.gpu.fields import find_runtime_array
from rgpu_core.gpu.model import BindingKey, Dispatch, DispatchResult
from rgpu_core.inspect.model import EntryPointInfo, TypeLayout
from rgpu_core.workspace.attributes import OPAQUE, MetaItem, RustAttribute, collect_cfg_conditions, is_satisfiable
from rgpu_core.workspace.features import expand_features
from rgpu_core.workspace.items import FunctionItem
from rgpu_core.workspace.module_tree import RustSourceCache

_BUILT_INS = ("global_invocation_id", "local_invocation_id", "local_invocation_index", "workgroup_id", "num_workgroups")
_LAYOUT_MISMATCH_EXIT_CODE = 3


class _UnsupportedError(Exception):
    """The entry point cannot run on the CPU."""


class _HarnessBuffer(Struct, frozen=True):
    name: str
    data: bytes
    layout: TypeLayout | None
    key: BindingKey | None = None

    @property
    def gpu_size(self) -> int:
        _, size = find_runtime_array(self.layout) or (0, self.layout.size if self.layout else 0)
        return size


class CpuReference:
    """Compiles the crate of `plan` when the first supported entry point runs."""

    def __init__(self, plan: VariantPlan, timeout_seconds: float, job: Job) -> None:
        self._plan, self._timeout_seconds, self._job = plan, timeout_seconds, job

    @cached_property
    def _library(self) -> CpuLibrary:
        return build_cpu_library(RustUnit(self._plan.crate, self._plan.variant, self._plan.settings.install), self._job)

    def run_dispatch(self, entry_point: EntryPointInfo, dispatch: Dispatch) -> DispatchResult:
        """Raises BuildError if the crate does not compile for the CPU."""
        buffers: list[_HarnessBuffer] = []
        try:
            source = self._generate_invocation(entry_point, dispatch, buffers)
        except _UnsupportedError as error:
            return DispatchResult(status="unsupported", message=str(error))
        library = self._library
        with tempfile.TemporaryDirectory(prefix="rgpu-") as name:
            directory = Path(name)
            try:
                executable = library.link_harness(source, directory, self._job)
            except BuildError as error:
                return DispatchResult(status="unsupported", message=f"it cannot be called on the CPU: {error.message}")
            for index, buffer in enumerate(buffers):
                (directory / str(index)).write_bytes(buffer.data)
            environment = {**self._job.context.environment, "RUST_BACKTRACE": "0"}
            process = self._job.run([executable], cwd=directory, env=environment, timeout=self._timeout_seconds)
            if not process.ok:
                return self._convert_failure(process)
            outputs = {item.key: (directory / str(index)).read_bytes() for index, item in enumerate(buffers)}
        return DispatchResult(buffers={key: outputs.get(key, data) for key, data in dispatch.buffers.items()})

    def _convert_failure(self, process: ProcessResult) -> DispatchResult:
        text = process.stderr_text.strip()
        if process.timed_out:
            return DispatchResult(status="timed-out", message=f"timed out after {self._timeout_seconds:g} s")
        if intrinsic := re.search(r"(`\w+`) is only available on SPIR-V", text):
            return DispatchResult(status="unsupported", message=f"it calls the GPU intrinsic {intrinsic[1]}")
        if process.returncode == _LAYOUT_MISMATCH_EXIT_CODE:
            return DispatchResult(status="unsupported", message=text.rpartition("\n")[2])
        if panic := re.search(r"panicked at (.*):\n(.*)", text):
            return DispatchResult(status="failed", message=f"panicked at {panic[1]}: {panic[2]}")
        return DispatchResult(status="crashed", message=f"the program crashed: {process.exit_description}")

    def _generate_invocation(
        self, entry_point: EntryPointInfo, dispatch: Dispatch, buffers: list[_HarnessBuffer]
    ) -> str:
        """Return `invocation.rs`, and append the buffers that it reads to `buffers`."""
        path, function = self._find_function(entry_point.name)
        arguments = [
            _generate_argument(name, self._list_spirv_arguments(attributes), entry_point, dispatch, buffers)
            for name, attributes in function.parameters
            if is_satisfiable(collect_cfg_conditions(attributes), "host", self._features)
        ]
        rows = (f"({json.dumps(item.name.encode('ascii', 'replace').decode())}, {item.gpu_size})" for item in buffers)
        callee = "::".join(f"r#{segment.removeprefix('r#')}" for segment in (LIBRARY_NAME, *path))
        return (
            f"const WORKGROUP_COUNTS: [u32; 3] = {list(dispatch.workgroups)};\n"
            f"const WORKGROUP_SIZE: [u32; 3] = {list(entry_point.workgroup_size or (1, 1, 1))};\n"
            f"const BUFFERS: &[(&str, usize)] = &[{', '.join(rows)}];\n"
            f"unsafe fn invoke(buffers: &[Buffer], built_ins: &BuiltIns) {{ {callee}({', '.join(arguments)}); }}\n"
        )

    @cached_property
    def _features(self) -> frozenset[str]:
        options = self._plan.variant.compile
        return expand_features(self._plan.crate, (*options.features, *["default"] * options.default_features))

    def _list_spirv_arguments(self, attributes: tuple[RustAttribute, ...]) -> MetaItem:
        active_items = (item.meta for item in attributes if is_satisfiable(item.conditions, "spirv", self._features))
        arguments = (*(meta.arguments or ()) for meta in active_items if meta.last_segment == "spirv")
        return MetaItem("spirv", arguments=tuple(arguments))

    def _find_function(self, name: str) -> tuple[tuple[str, ...], FunctionItem]:
        for path, function in self._iterate_functions():
            if stage := self._list_spirv_arguments(function.attributes).find_argument("compute"):
                explicit_name = (stage.find_argument("entry_point_name") or OPAQUE).value
                if name == (explicit_name or "::".join(path)):
                    return path, function
        raise _UnsupportedError("it is declared by a macro or in a dependency")

    def _iterate_functions(self) -> Iterator[tuple[tuple[str, ...], FunctionItem]]:
        lib_path = self._plan.crate.lib_path
        for scope in RustSourceCache().collect_scopes(lib_path) if lib_path else ():
            for function in scope.items.functions:
                conditions = (*scope.conditions, *collect_cfg_conditions(function.attributes))
                if is_satisfiable(conditions, "spirv", self._features):
                    yield (*scope.module_path, function.name), function


def _generate_argument(
    name: str, attribute: MetaItem, entry_point: EntryPointInfo, dispatch: Dispatch, buffers: list[_HarnessBuffer]
) -> str:
    def get_integer(meta: MetaItem, key: str) -> int:
        value = (meta.find_argument(key) or OPAQUE).value
        return value if isinstance(value, int) else 0

    kinds = [argument.name for argument in attribute.arguments or ()]
    if built_in := next((kind for kind in kinds if kind in _BUILT_INS), None):
        return f"convert_words(&built_ins.{built_in})"
    if constant := attribute.find_argument("spec_constant"):
        data = dispatch.spec_constants.get(get_integer(constant, "id"))
        return f"convert_words(&[{int.from_bytes(data, 'little') if data else get_integer(constant, 'default')}])"
    if "push_constant" in kinds:
        block = entry_point.push_constants
        buffers.append(_HarnessBuffer(name, dispatch.push_constants if block else b"", block.layout if block else None))
    elif "storage_buffer" in kinds or "uniform" in kinds:
        key = (get_integer(attribute, "descriptor_set"), get_integer(attribute, "binding"))
        if any(buffer.key == key for buffer in buffers):
            raise _UnsupportedError(f"its parameter `{name}` aliases another")
        binding = next((binding for binding in entry_point.bindings if binding.used and binding.slot == key), None)
        buffers.append(
            _HarnessBuffer(name, dispatch.buffers[key], binding.layout, key)
            if binding
            else _HarnessBuffer(name, b"", None)
        )
    elif "workgroup" in kinds:
        raise _UnsupportedError(f"it needs barriers for its workgroup memory `{name}`")
    else:
        raise _UnsupportedError(f"its parameter `{name}` ({', '.join(kinds)}) exists only on a GPU")
    return f"BufferParameter::borrow(&buffers[{len(buffers) - 1}])"
