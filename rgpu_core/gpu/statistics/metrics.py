"""Converts a driver's raw statistics to the common metrics."""

from collections.abc import Mapping, Sequence

from rgpu_core.gpu.worker.statistics_protocol import ExecutableDescription

# The case-folded names under which drivers report each metric. The first one that is present is used.
_STATISTIC_NAMES = {
    "instructions": ("instructions", "instruction count"),
    "registers": ("vgprs", "number of gprs", "registers used", "gprs", "register count"),
    # Only spills to memory. RADV and NVK also report spills from one register file to another.
    "spills": ("spilled vgprs", "spills to memory", "spills", "spill count", "stp count"),
    "code_bytes": ("code size", "binary size"),
    "occupancy": ("subgroups per simd", "max warps/sm", "max waves per core", "threads"),
}
# The factors that convert a driver's unit: Turnip's code size is in words, and Honeykrisp's occupancy in threads.
_UNIT_FACTORS = {("turnip", "code size"): 4, ("honeykrisp", "threads"): 1 / 32}
_ASSEMBLY_KEYWORDS = ("assembly", "agx shader", "isa")


def extract_metrics(driver: str, raw: Mapping[str, bool | int | float]) -> dict[str, int]:
    """`driver` starts with the driver's name. The result omits the metrics that `raw` lacks."""
    driver_name, values = driver.partition(" ")[0].casefold(), {name.casefold(): value for name, value in raw.items()}
    return {
        metric: round(values[name] * _UNIT_FACTORS.get((driver_name, name), 1))
        for metric, names in _STATISTIC_NAMES.items()
        if (name := next(filter(values.__contains__, names), None))
    }


def merge_raw_statistics(executables: Sequence[ExecutableDescription]) -> dict[str, bool | int | float]:
    """A stage can have further executables, such as Adreno's binning shader. Their statistics get a name prefix."""
    primary_executable, *other_executables = executables
    prefixed_statistics = {
        f"{executable['name']}: {name}": value
        for executable in other_executables
        for name, value in executable["statistics"].items()
    }
    return {**primary_executable["statistics"], **prefixed_statistics}


def select_assembly(representations: Mapping[str, str]) -> str | None:
    """Return the machine code among a driver's representations, which also include its intermediate languages."""
    for name, text in representations.items():
        if any(f" {keyword}" in f" {name.casefold()}" for keyword in _ASSEMBLY_KEYWORDS):
            return text
    return None
