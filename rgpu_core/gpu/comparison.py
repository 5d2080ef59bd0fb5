"""Runs the modules of one entry point on the same inputs and compares their output with a reference's."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from rgpu_core.base.job import Job
from rgpu_core.gpu.buffer_comparison import Tolerance, find_mismatch, select_reference
from rgpu_core.gpu.fields import BufferField, find_field
from rgpu_core.gpu.inputs import collect_used_bindings, create_dispatches
from rgpu_core.gpu.model import BindingKey, Dispatch, DispatchResult, VulkanDevice
from rgpu_core.gpu.runner import run_dispatches
from rgpu_core.gpu.verification import (
    CPU_RUN_NAME,
    BufferDifference,
    ComparisonStatus,
    EntryPointComparison,
    ModuleRun,
    VerifyCandidate,
    VerifyOptions,
)
from rgpu_core.inspect.model import Binding, EntryPointInfo
from rgpu_core.link.instrument.records import ShaderPanic

type BufferContents = Mapping[BindingKey, bytes]
type CpuRunner = Callable[[EntryPointInfo, Dispatch], DispatchResult]

_CHUNK_BYTES = 1 << 16


def compare_candidates(
    candidates: Sequence[VerifyCandidate],
    options: VerifyOptions,
    device: VulkanDevice,
    job: Job,
    run_on_cpu: CpuRunner | None = None,
) -> EntryPointComparison:
    instrumented_candidates = {index: item.instrumented for index, item in enumerate(candidates) if item.instrumented}
    members = [*candidates, *instrumented_candidates.values()]
    dispatches, bindings = create_dispatches(members, options), collect_used_bindings(members)
    initial_buffers = dispatches[0].buffers
    dispatches = [_add_record_buffer(*pair) for pair in zip(dispatches, members, strict=True)]
    results = run_dispatches(device, dispatches, job, options.timeout_seconds)
    recorded_results = dict(zip(instrumented_candidates, results[len(candidates) :], strict=True))
    results = results[: len(candidates)]
    completed_indices = [index for index, result in enumerate(results) if result.ok]
    index = select_reference(
        completed_indices or [0], lambda left, right: results[left].buffers == results[right].buffers
    )
    name, dispatch, reference = candidates[index].name, dispatches[index], results[index]
    cpu_result = run_on_cpu(candidates[index].entry_point, dispatch) if run_on_cpu else None
    cpu_buffers = cpu_result.buffers if cpu_result and cpu_result.ok else None
    comparer = _BufferComparer(initial_buffers, bindings)

    def create_run(position: int, result: DispatchResult) -> ModuleRun:
        difference = None
        if result.ok and cpu_buffers is not None:
            difference = comparer.find_value_difference(cpu_buffers, result.buffers, options.tolerance)
        if result.ok and not difference:
            difference = comparer.find_byte_difference(name, reference.buffers, result.buffers)
        panics: tuple[ShaderPanic, ...] = ()
        message = result.message
        if result.ok and position in instrumented_candidates:
            panics, message = _decode_panics(instrumented_candidates[position], recorded_results[position])
        return ModuleRun(
            name=candidates[position].name,
            status=result.status,
            message=message,
            reference=result.ok and result is reference and cpu_buffers is None,
            difference=difference,
            seconds=result.seconds,
            median_seconds=statistics.median(result.seconds) if result.seconds else None,
            panics=panics,
        )

    runs = [create_run(position, result) for position, result in enumerate(results)]
    if cpu := cpu_result:
        runs.append(ModuleRun(name=CPU_RUN_NAME, status=cpu.status, message=cpu.message, reference=cpu.ok, is_cpu=True))
    changed_bytes = _count_differing_bytes(initial_buffers, reference.buffers) if reference.ok else 0
    status, summary = _classify_runs(runs, changed_bytes)
    if status == "different":
        (rerun,) = run_dispatches(device, [replace(dispatch, timed_run_count=0)], job, options.timeout_seconds)
        if difference := rerun.ok and comparer.find_byte_difference(name, reference.buffers, rerun.buffers):
            status, summary = (
                "unstable",
                f"two runs of {name} differ at {difference.field}, which indicates a data race",
            )
    return EntryPointComparison(
        entry_point=candidates[0].entry_point.name,
        status=status,
        summary=summary,
        workgroups=dispatch.workgroups,
        changed_bytes=changed_bytes,
        runs=tuple(runs),
    )


def _add_record_buffer(dispatch: Dispatch, candidate: VerifyCandidate) -> Dispatch:
    if not (recorder := candidate.recorder):
        return dispatch
    return replace(dispatch, buffers=dispatch.buffers | {recorder.slot: bytes(recorder.size_bytes)}, timed_run_count=0)


def _decode_panics(candidate: VerifyCandidate, result: DispatchResult) -> tuple[tuple[ShaderPanic, ...], str]:
    """Return the panics, and a message if they are unknown."""
    assert candidate.recorder
    if not result.ok:
        return (), f"panics were not recorded: {result.message}"
    return candidate.recorder.decode(result.buffers[candidate.recorder.slot]).panics, ""


def _classify_runs(runs: Sequence[ModuleRun], changed_bytes: int) -> tuple[ComparisonStatus, str]:
    runs = [run for run in runs if not (run.is_cpu and run.status == "unsupported")]
    for run in runs:
        if run.panics:
            return "failed", f"{run.name}: {run.panics[0]}"
    for run in runs:
        if run.difference:
            return "different", f"{run.name} differs from {run.difference.reference_name}: {run.difference}"
    for run in runs:
        if run.status not in ("ok", "unsupported"):
            return "failed", f"{run.name}: {run.message}"
    for run in runs:
        if run.status == "unsupported":
            return "incomplete", f"{run.name} cannot run on this device: {run.message}"
    if len(runs) == 1:
        return "alone", "the module ran; there is no second module to compare"
    if not changed_bytes:
        return "idle", "no module modified its buffers, so the comparison is inconclusive"
    if runs[-1].is_cpu:
        return "equal", "every module's output equals the CPU's, within the float tolerance"
    return "equal", f"{len(runs)} modules produce identical output"


class _BufferComparer:
    def __init__(self, initial: BufferContents, bindings: Mapping[BindingKey, Binding]) -> None:
        self._initial, self._bindings = initial, bindings

    def find_byte_difference(
        self, name: str, expected: BufferContents, actual: BufferContents
    ) -> BufferDifference | None:
        for key in self._bindings:
            for start, mask in _xor_differing_chunks(expected[key], actual[key]):
                offset, count = start + len(mask) - len(mask.lstrip(b"\0")), _count_differing_bytes(expected, actual)
                return self._describe_difference(name, key, offset, expected[key], actual[key], count)
        return None

    def find_value_difference(
        self, expected: BufferContents, actual: BufferContents, tolerance: float
    ) -> BufferDifference | None:
        """`expected` is the CPU's output, whose padding bytes are unspecified."""
        limits = Tolerance(absolute=tolerance, relative=tolerance)
        mismatches = {
            key: mismatch
            for key, binding in self._bindings.items()
            if binding.layout and (mismatch := find_mismatch(binding.layout, expected[key], actual[key], limits))
        }
        count = sum(mismatch.byte_count for mismatch in mismatches.values())
        for key, mismatch in mismatches.items():
            return self._describe_difference(CPU_RUN_NAME, key, mismatch.offset, expected[key], actual[key], count)
        return None

    def _describe_difference(
        self, reference_name: str, key: BindingKey, offset: int, expected: bytes, actual: bytes, byte_count: int
    ) -> BufferDifference:
        binding = self._bindings[key]
        field = find_field(binding.layout, offset)
        if field.end_offset > len(actual):
            # A user-supplied buffer can end in the middle of a scalar.
            field = BufferField(field.path, "u8", offset)
        return BufferDifference(
            set=binding.set,
            binding=binding.binding,
            offset=offset,
            field=(binding.name or "buffer") + field.path,
            type=field.scalar_type,
            before=field.format_value(self._initial[key]),
            expected=field.format_value(expected),
            actual=field.format_value(actual),
            differing_bytes=byte_count,
            reference_name=reference_name,
        )


def _xor_differing_chunks(left: bytes, right: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and the XOR of each chunk in which `left` and `right` differ."""
    for start in range(0, len(left), _CHUNK_BYTES):
        left_chunk, right_chunk = left[start : start + _CHUNK_BYTES], right[start : start + _CHUNK_BYTES]
        if left_chunk != right_chunk:
            yield start, (int.from_bytes(left_chunk) ^ int.from_bytes(right_chunk)).to_bytes(len(left_chunk))


def _count_differing_bytes(left: BufferContents, right: BufferContents) -> int:
    masks = (mask for key, data in left.items() for _, mask in _xor_differing_chunks(data, right[key]))
    return sum(len(mask) - mask.count(0) for mask in masks)
