"""The request and the result of a statistics measurement."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from rgpu_core.inspect.model import EntryPointInfo, ModuleInfo

# `skipped`: no pipeline can be derived for the entry point. `unsupported`: the GPU lacks a requirement.
# `failed`: the driver returned an error, crashed or timed out. `unavailable`: the GPU's compiler cannot be started.
type StatisticsStatus = Literal["ok", "skipped", "unsupported", "failed", "unavailable"]
type RawStatistics = dict[str, bool | int | float]

# The fields of `EntryPointStatistics` that are common to all drivers.
METRICS = ("instructions", "registers", "spills", "code_bytes", "occupancy")


class ShaderModule(Struct, frozen=True):
    data: bytes
    info: ModuleInfo
    # The file name of a rule source, which distinguishes entry points of the same name.
    source: str | None = None


class StatisticsQuery(Struct, frozen=True):
    modules: Sequence[ShaderModule]
    gpus: Sequence[str]
    # Glob patterns. An empty sequence selects every entry point.
    entry_points: Sequence[str] = ()
    includes_assembly: bool = False


class EntryPointStatistics(Struct, frozen=True, kw_only=True):
    """The result for one entry point on one GPU. A metric is None if the driver does not report it."""

    entry_point: str
    execution_model: str
    source: str | None = None
    gpu: str
    device: str | None = None
    # The driver's name and version.
    driver: str | None = None
    status: StatisticsStatus = "ok"
    message: str | None = None
    instructions: int | None = None
    registers: int | None = None
    spills: int | None = None
    code_bytes: int | None = None
    # The number of subgroups that can be resident on one core.
    occupancy: int | None = None
    subgroup_size: int | None = None
    raw: RawStatistics = {}
    assembly: str | None = None

    @property
    def label(self) -> str:
        return f"{self.source}:{self.entry_point}" if self.source else self.entry_point

    @property
    def key(self) -> tuple[str, str, str]:
        """Identifies the same entry point and GPU in another variant or build."""
        return self.label, self.execution_model, self.gpu


class CompileTask(Struct, frozen=True):
    """One entry point to compile."""

    module: ShaderModule
    entry_point: EntryPointInfo
    includes_assembly: bool

    def create_result(self, gpu: str, status: StatisticsStatus, message: str | None = None) -> EntryPointStatistics:
        name, model = self.entry_point.name, self.entry_point.execution_model
        return EntryPointStatistics(entry_point=name, execution_model=model, gpu=gpu, status=status, message=message)
