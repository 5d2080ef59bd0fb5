"""Runs the command of a rule on one source, and caches its output in the target directory."""

import os
import re
import shutil
import time
from pathlib import Path

from msgspec import Struct

from rgpu_core.base.context import Context
from rgpu_core.base.diagnostics import Diagnostic, Location
from rgpu_core.base.errors import Failure, InputError, NotReadyError
from rgpu_core.base.files import MIB, compute_digest, write_atomic
from rgpu_core.base.inputs import Fingerprint, InputSet, compute_fingerprint
from rgpu_core.base.job import Job
from rgpu_core.base.programs import find_program
from rgpu_core.cache.store import CacheEntry
from rgpu_core.compile.model import Asset, BaseModule, RuleUnit, SourceRoot, UnitResult
from rgpu_core.compile.rules.messages import parse_depfile, parse_diagnostics
from rgpu_core.compile.rules.tools import list_program_directories
from rgpu_core.settings.rule_model import PLACEHOLDER
from rgpu_core.workspace.cargo_config import create_target_directory, find_target_directory
from rgpu_core.workspace.languages import find_matching_files
from rgpu_core.workspace.paths import join_normalized

_MAX_OUTPUT_BYTES = 256 * MIB


class _RuleOutput(Struct, frozen=True):
    digest: str
    diagnostics: tuple[Diagnostic, ...]
    fingerprint: Fingerprint


class RuleCommand:
    def __init__(self, unit: RuleUnit, context: Context) -> None:
        self._source, self._rule, self._crate = unit.source, unit.source.rule, unit.source.crate
        self._placeholder_values = {
            "source": str(self._source.path),
            "crate": str(self._crate.path),
            "workspace": str(self._crate.workspace_root),
            "spirv-minor": str(unit.spirv_minor_version),
        }
        self._declared_inputs = list(map(str, find_matching_files(self._crate.path, self._rule.inputs or ())))
        self._tool_directories = list_program_directories(self._rule, context)
        tool_paths = list(map(str, self._tool_directories))
        search_path = [*tool_paths, context.environment.get("PATH", os.defpath)]
        self._environment = {**context.environment, "PATH": os.pathsep.join(search_path)}
        key = compute_digest(*self._expand_arguments(), self._rule.output, str(self._crate.path), *tool_paths)
        self._directory = find_target_directory(self._crate.workspace_root, context) / "rgpu" / "rules" / key
        self._record_entry = CacheEntry(self._directory / "record")

    def load_previous_result(self) -> UnitResult | None:
        """Return the result of the last run, unless a known input has changed or was added."""
        record = self._load_record()
        if record is None or record.fingerprint.find_change(self._environment):
            return None
        if not record.fingerprint.paths.keys() >= set(self._list_known_inputs(self._find_program())):
            return None
        data = CacheEntry(self._get_output_path(record.digest)).read_blob(record.digest)
        return None if data is None else self._create_result(record, data)

    def load_fresh_result(self) -> UnitResult | None:
        """Like `load_previous_result`, but return None if the command may have unknown inputs."""
        return self.load_previous_result() if self._rule.has_known_inputs else None

    def run(self, job: Job) -> UnitResult:
        create_target_directory(self._directory.parents[2])
        with self._record_entry.lock(str(self._source.path), job):
            if result := self.load_fresh_result():
                return result
            # The name is random, because the compiler of a killed build may still be writing to an older directory.
            scratch_directory = self._directory / "scratch" / os.urandom(4).hex()
            scratch_directory.mkdir(parents=True)
            try:
                return self._compile_source(scratch_directory, job)
            finally:
                shutil.rmtree(scratch_directory.parent, ignore_errors=True)

    def _compile_source(self, scratch_directory: Path, job: Job) -> UnitResult:
        program, rule, cwd = self._find_program(), self._rule, self._crate.path
        if program is None:
            name = self._expand_arguments()[0]
            message = f"the rule `{rule.name}` ({rule.origin}) runs `{name}`, which was not found"
            raise NotReadyError(message, hint="add it to PATH, or add its package to the rule's `tools`")
        output_path = scratch_directory / self._get_output_path("output").name
        depfile_path = scratch_directory / "output.d"
        _, *arguments = self._expand_arguments(output=str(output_path), depfile=str(depfile_path))
        start_time_ns = time.time_ns()
        result = job.run([program, *arguments], cwd=cwd, env=self._environment)
        tool_output = f"{result.stdout_text}\n{result.stderr_text}".strip()
        diagnostics = parse_diagnostics(tool_output, cwd, self._crate.name)
        files = self._list_known_inputs(program)
        if depfile_path.is_file():
            files += parse_depfile(os.fsdecode(depfile_path.read_bytes()), cwd)
        if not result.ok or not output_path.is_file():
            cause = "wrote no output" if result.ok else f"failed ({result.exit_description})"
            message = f"{program.stem} {cause} on {self._source.path}"
            return self._create_failed_result(message, tool_output, diagnostics, files)
        if (size := output_path.stat().st_size) > _MAX_OUTPUT_BYTES:
            message = f"{size} bytes exceeds the limit of {_MAX_OUTPUT_BYTES // MIB} MiB"
            location = Location(str(self._source.path))
            raise InputError(f"the output of {location}: {message}", location=location)
        data = output_path.read_bytes()
        fingerprint = compute_fingerprint(InputSet(tuple(files)), self._environment, start_time_ns)
        record, previous_record = _RuleOutput(compute_digest(data), diagnostics, fingerprint), self._load_record()
        write_atomic(self._get_output_path(record.digest), data)
        if depfile_path.is_file() or not rule.has_placeholder("depfile"):
            self._record_entry.save_record(record)
        if previous_record and previous_record.digest != record.digest:
            self._get_output_path(previous_record.digest).unlink(missing_ok=True)
        return self._create_result(record, data)

    def _create_result(self, record: _RuleOutput, data: bytes) -> UnitResult:
        source = self._source
        if not source.is_spirv:
            return UnitResult(Asset(source.asset_name, data), record.diagnostics, record.fingerprint.inputs)
        base_module = BaseModule(
            path=self._get_output_path(record.digest),
            digest=record.digest,
            origin="rule",
            source_name=source.name,
            source_base=str(source.crate.path),
            source_roots=(SourceRoot(str(source.path.parent), source.crate.name, "user"),),
        )
        return UnitResult(base_module, record.diagnostics, record.fingerprint.inputs)

    def _create_failed_result(
        self, message: str, tool_output: str, diagnostics: tuple[Diagnostic, ...], files: list[str]
    ) -> UnitResult:
        if not any(diagnostic.level == "error" for diagnostic in diagnostics):
            location, rendered = Location(str(self._source.path)), f"error: {message}\n{tool_output}"
            crate = self._crate.name
            error = Diagnostic(level="error", message=message, location=location, rendered=rendered, crate=crate)
            diagnostics = (error,)
        # A failed compiler writes no depfile, but `--watch` must still detect a fix in an included file.
        previous_record = self._load_record()
        files = [*files, *(previous_record.fingerprint.paths if previous_record else ())]
        files += (diagnostic.location.file for diagnostic in diagnostics if diagnostic.location)
        return UnitResult(Failure(message, diagnostics=diagnostics), diagnostics, InputSet.from_paths(files))

    def _expand_arguments(self, **extra_values: str) -> list[str]:
        def expand_placeholder(match: re.Match[str]) -> str:
            # A match without a name is a doubled brace.
            return (self._placeholder_values | extra_values).get(match[1], match[0]) if match[1] else match[0][0]

        return [PLACEHOLDER.sub(expand_placeholder, argument) for argument in self._rule.command]

    def _find_program(self) -> Path | None:
        name = self._expand_arguments()[0]
        if Path(name).name != name:
            name = str(join_normalized(self._crate.path, name))
        elif not all(map(Path.is_dir, self._tool_directories)):
            # A program of the same name on PATH must not substitute for a tool that is not installed yet.
            return None
        return find_program(name, self._environment)

    def _list_known_inputs(self, program: Path | None) -> list[str]:
        """Return the source, the files among the arguments, the rule's `inputs`, and an external `program`."""
        argument_paths = (join_normalized(self._crate.path, argument) for argument in self._expand_arguments()[1:])
        files = [str(self._source.path), *map(str, filter(Path.is_file, argument_paths)), *self._declared_inputs]
        return [*files, str(program)] if program and program.parent not in self._tool_directories else files

    def _get_output_path(self, stem: str) -> Path:
        return self._directory / f"{stem}.{'spv' if self._source.is_spirv else self._rule.output}"

    def _load_record(self) -> _RuleOutput | None:
        record = self._record_entry.load_record(_RuleOutput)
        # The digest becomes a file name, and the target directory may come from an untrusted checkout.
        return record if record and record.digest.isalnum() else None
