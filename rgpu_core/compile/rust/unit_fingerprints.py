"""The inputs and outputs of each unit's last build. cargo compares only mtimes, and misses corrupt outputs."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from rgpu_core.base.inputs import Fingerprint, InputSet
from rgpu_core.cache.store import CacheEntry
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.cargo_units import CargoUnit, FileStatus, read_script_inputs
from rgpu_core.compile.rust.cfg_usage import find_variable_names, has_undeclared_file_reads


class _UnitRecord(Struct, frozen=True):
    build_id: str
    outputs: dict[str, FileStatus]
    # Omits the sources of a published crate, which are immutable.
    fingerprint: Fingerprint
    env_table_digest: str


class UnitFingerprints:
    def __init__(self, directory: BuildDirectory, start_time_ns: int, env_table_digest: str) -> None:
        """`env_table_digest` identifies the `[env]` tables of cargo's configuration."""
        self._directory, self._start_time_ns, self._env_table_digest = directory, start_time_ns, env_table_digest
        self._entry = CacheEntry(directory.path / "records" / "unit-fingerprints")
        self._records = self._entry.load_record(dict[str, _UnitRecord]) or {}

    def get_fingerprint(self, unit: CargoUnit) -> Fingerprint:
        """Raises `KeyError` if `unit` had no dep-info file in `record_build`."""
        return self._records[unit.hash].fingerprint

    def is_stale(self, unit: CargoUnit) -> bool:
        # A unit that produced only metadata is removed, so that the artifact cache can restore it.
        if all(path.suffix == ".rmeta" for path in unit.list_outputs()):
            return True
        if (record := self._find_record(unit)) is None:
            # The build that compiled `unit` was killed.
            return unit.is_local or unit.runs_unreviewed_code
        if record.outputs != unit.read_output_statuses():
            return True
        # cargo does not rerun a build script or a proc macro that reads an `[env]` variable without declaring it.
        if unit.runs_unreviewed_code and record.env_table_digest != self._env_table_digest:
            return True
        return bool(record.fingerprint.find_change(self._directory.environment))

    def record_build(self, units: Iterable[CargoUnit], script_runs: Iterable[tuple[Path, Path]]) -> None:
        """`script_runs` has package directories and `OUT_DIR`s. Their inputs join the build script's fingerprint."""
        runs, records = list(script_runs), {}
        for unit in (unit for unit in units if unit.dep_info_path.is_file()):
            record = self._find_record(unit)
            fingerprint = record.fingerprint if record else self._fingerprint_inputs(unit, self._read_inputs(unit))
            for package_directory, out_dir in runs if unit.is_build_script else ():
                if package_directory == unit.package_directory:
                    fingerprint |= self._fingerprint_inputs(unit, read_script_inputs(out_dir, package_directory))
            records[unit.hash] = _UnitRecord(
                unit.build_id, unit.read_output_statuses(), fingerprint, self._env_table_digest
            )
        self._records = records
        self._entry.save_record(records, required=True)

    def _read_inputs(self, unit: CargoUnit) -> InputSet:
        inputs = InputSet() if unit.is_core else unit.read_inputs(self._directory.path)
        if (unit.is_build_script or unit.is_proc_macro) and not unit.is_reviewed:
            inputs |= InputSet(variables=find_variable_names(inputs.files))
        if unit.is_opaque_macro and has_undeclared_file_reads(inputs.files):
            # A file that was read and is missing is never up to date, here or for the `build.rs` of a host.
            name = f"missing, because the macro crate {unit.package} reads files that it does not declare"
            inputs |= InputSet((str(self._directory.workspace_root / name),))
        return inputs

    def _fingerprint_inputs(self, unit: CargoUnit, inputs: InputSet) -> Fingerprint:
        if unit.is_reviewed and not unit.is_local:
            return Fingerprint()
        immutable_directories = [unit.package_directory] if unit.is_published else []
        return self._directory.fingerprint_inputs(inputs, self._start_time_ns, immutable_directories)

    def _find_record(self, unit: CargoUnit) -> _UnitRecord | None:
        record = self._records.get(unit.hash)
        return record if record and record.build_id == unit.build_id else None
