"""Asks rustc which `cfg` predicates it evaluated. A proc macro can assemble one that no source file contains.

No capability is a known value of `target_feature`, and no SPIR-V environment except the current one is a known value
of `target_env`, so the `unexpected_cfgs` lint reports each of them.
"""

import re
from itertools import pairwise

from msgspec import structs

from rgpu_core.base.diagnostics import Location, strip_color_escapes
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheEntry
from rgpu_core.compile.model import CfgUsage
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.cargo_units import CargoUnit
from rgpu_core.compile.rust.cfg_usage import CfgScan, classify_predicate, merge_scans
from rgpu_core.compile.rust.rustc import RustcResult, run_rustc

_LINT = "unexpected_cfgs"
_SUPPRESSING_DECLARATION = re.compile(r"target_(feature|env)\b|cfg\(\s*any\(")
_REPORTED_PREDICATE = re.compile(
    r"condition value: `(?P<value>[^`]*)`.*?values? for `target_(?P<key>feature|env)`", re.S
)


def enable_cfg_reports(unit: CargoUnit) -> CargoUnit:
    """Return `unit` with the lint enabled regardless of attributes, and without declarations of the two keys."""
    args = [
        "cfg()" if previous_argument == "--check-cfg" and _SUPPRESSING_DECLARATION.search(argument) else argument
        for previous_argument, argument in pairwise(("", *unit.args))
    ]
    return structs.replace(unit, args=(*args, f"--force-warn={_LINT}"))


def extract_cfg_reports(result: RustcResult) -> tuple[RustcResult, CfgScan]:
    """Return `result` without the warnings that `enable_cfg_reports` forced, and the usages that they report."""
    usages = []
    for report in (diagnostic for diagnostic in result.diagnostics if diagnostic.code == _LINT):
        match = _REPORTED_PREDICATE.search(strip_color_escapes(report.rendered or ""))
        if match and (setting := classify_predicate(match["key"], match["value"])):
            location = report.location or Location("")
            usages.append(CfgUsage(setting, report.crate or "", Location(location.file, location.line)))
    diagnostics = tuple(diagnostic for diagnostic in result.diagnostics if diagnostic.code != _LINT)
    return structs.replace(result, diagnostics=diagnostics), merge_scans([CfgScan(tuple(usages))])


def observe_cfg_usages(unit: CargoUnit, directory: BuildDirectory, job: Job) -> CfgScan:
    """Check `unit` again with the lint enabled."""
    with directory.create_scratch_directory() as output_directory:
        rustc, flags = directory.compiler.toolchain.rustc, ("--crate-type=lib", "--emit=dep-info,metadata")
        result = run_rustc(rustc, enable_cfg_reports(unit), flags, directory, output_directory, job)
    _, scan = extract_cfg_reports(result)
    if result.returncode and not any(diagnostic.level == "error" for diagnostic in result.diagnostics):
        raise OSError(f"rustc was terminated while it checked {unit.package}")
    return scan


def ensure_observed_usages(unit: CargoUnit, directory: BuildDirectory, job: Job) -> CfgScan:
    """Like `observe_cfg_usages`, but once for each build of the dependency `unit`."""
    entry = CacheEntry(directory.path / "records" / f"cfg-usages-{unit.hash}")
    scans = entry.load_record(dict[str, CfgScan]) or {}
    if unit.build_id not in scans:
        scans = {unit.build_id: observe_cfg_usages(unit, directory, job)}
        entry.save_record(scans)
    return scans[unit.build_id]
