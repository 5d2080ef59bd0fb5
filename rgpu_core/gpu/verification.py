"""The options and results of `verify`."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from rgpu_core.base.errors import BuildError, NotReadyError
from rgpu_core.gpu.model import DEFAULT_TIMEOUT_SECONDS, DispatchStatus, Extent, VulkanDevice
from rgpu_core.inspect.model import EntryPointInfo
from rgpu_core.link.instrument.records import Recorder, ShaderPanic

DEFAULT_ELEMENT_COUNT = 4096
# The name of the run of `VerifyOptions.cpu`.
CPU_RUN_NAME = "cpu"

# `alone`: there is only one module. `idle`: no module modified a buffer. `unstable`: two runs of the reference differ.
# `failed`: a panic, a crash, a timeout or a Vulkan error.
# `incomplete`: a module is unsupported, and the others are equal.
type ComparisonStatus = Literal["equal", "alone", "idle", "different", "unstable", "failed", "incomplete"]


class VerifyOptions(Struct, frozen=True, kw_only=True):
    # A substring of a device name, or `lavapipe`. None selects the fastest device.
    gpu: str | None = None
    seed: int = 0
    # The length of each seeded runtime array. None means one element per invocation.
    elements: int | None = None
    # None means enough workgroups along x for one invocation per element.
    workgroups: Extent | None = None
    # Keyed by `SET.BINDING`, `BINDING` in set 0, or name. The other buffers are seeded.
    buffers: dict[str, Path | bytes] = {}
    push_constants: Path | bytes | None = None
    # Unparsed values, keyed by SpecId or name.
    spec_constants: dict[str, str] = {}
    timed_run_count: int = 5
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    # Also run each Rust entry point on the CPU, as the reference.
    cpu: bool = False
    # The difference from a float of the CPU that is allowed: relative, or absolute for a magnitude below 1.
    tolerance: float = 1e-3

    @property
    def sets_inputs(self) -> bool:
        sources = (self.elements, self.workgroups, self.push_constants)
        return bool(self.seed or self.buffers or self.spec_constants) or any(item is not None for item in sources)


class VerifyCandidate(Struct, frozen=True):
    """An entry point in one module. `name` is the variant name or the file path."""

    name: str
    module: bytes
    entry_point: EntryPointInfo
    block_layouts: tuple[str, ...] = ()
    # The same entry point in a module that records panics. Its bindings omit the buffer of its `recorder`.
    instrumented: VerifyCandidate | None = None
    recorder: Recorder | None = None


class BufferDifference(Struct, frozen=True, kw_only=True):
    """The first byte that differs from the reference, and the scalar that contains it."""

    set: int
    binding: int
    offset: int
    # For example `particles[3].position.y`.
    field: str
    type: str
    # The initial value, the reference's result and this module's result. They are text because JSON has no NaN.
    before: str
    expected: str
    actual: str
    # The total over all buffers.
    differing_bytes: int
    # The run that `expected` comes from.
    reference_name: str

    def __str__(self) -> str:
        return (
            f"{self.field} (binding {self.set}.{self.binding}, byte {self.offset}) is {self.actual}, "
            f"expected {self.expected}; initial value {self.before}"
        )


class ModuleRun(Struct, frozen=True, kw_only=True):
    name: str
    status: DispatchStatus
    message: str = ""
    # True for the CPU run, else for the first module that the most others equal. The others are compared with it.
    reference: bool = False
    difference: BufferDifference | None = None
    seconds: tuple[float, ...] = ()
    median_seconds: float | None = None
    panics: tuple[ShaderPanic, ...] = ()
    is_cpu: bool = False


class EntryPointComparison(Struct, frozen=True, kw_only=True):
    entry_point: str
    # None when files are verified.
    crate: str | None = None
    # The source file, if a rule compiled the module.
    source: str | None = None
    status: ComparisonStatus
    summary: str
    # The reference's counts. A module with another workgroup size runs the same number of invocations.
    workgroups: Extent
    # The number of bytes that the reference modified.
    changed_bytes: int
    runs: tuple[ModuleRun, ...]

    @property
    def title(self) -> str:
        return "/".join(filter(None, (self.crate, self.source, self.entry_point)))


class Verification(Struct, frozen=True, kw_only=True):
    device: VulkanDevice
    seed: int
    comparisons: tuple[EntryPointComparison, ...]
    # Messages about skipped entry points and counterparts that failed to build.
    notes: tuple[str, ...] = ()

    def raise_for_errors(self) -> None:
        """Raise BuildError if a comparison failed or all are idle, and NotReadyError if the device lacks a feature."""
        if message := self._format_summaries("different", "unstable", "failed"):
            raise BuildError(message)
        if message := self._format_summaries("incomplete"):
            raise NotReadyError(message, hint="select another device with --gpu, or omit that module")
        cpu_runs = [run for comparison in self.comparisons for run in comparison.runs if run.is_cpu]
        if cpu_runs and all(run.status == "unsupported" for run in cpu_runs):
            raise NotReadyError(f"no entry point can run on the CPU: {cpu_runs[0].message}", hint="omit --cpu")
        if not self._format_summaries("equal", "alone"):
            raise BuildError(self._format_summaries("idle"), hint="provide inputs with --buffer or --push-constants")

    def _format_summaries(self, *statuses: ComparisonStatus) -> str:
        matches = (comparison for comparison in self.comparisons if comparison.status in statuses)
        return "\n".join(f"{comparison.title}: {comparison.summary}" for comparison in matches)
