"""The files that determine cargo's commands: manifests, Cargo.lock and configuration, whether or not they exist."""

import glob
import time
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from rgpu_core.base.files import compute_digest
from rgpu_core.base.inputs import Fingerprint, InputSet, compute_fingerprint
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.workspace.cargo_config import list_config_candidates, read_cargo_configs, read_config_files
from rgpu_core.workspace.manifest import MANIFEST_NAME, extract_strings, get_subtable, read_manifest_or_empty
from rgpu_core.workspace.model import TomlTable
from rgpu_core.workspace.paths import join_normalized

_TABLES_WITHOUT_DEPENDENCIES = ("package", "lib", "metadata")


class CargoInputs:
    """Reads their states before cargo runs, because a file that is deleted during the run leaves no timestamp."""

    def __init__(self, directory: BuildDirectory, crate_directories: Collection[Path]) -> None:
        self._directory, self._start_time_ns = directory, time.time_ns()
        self._config_inputs = {path: self._list_config_inputs(path) for path in crate_directories}
        self._manifest_inputs = _list_manifests(self._find_package_directories(crate_directories))
        self._manifest_inputs |= InputSet(manifests=(str(directory.workspace_root / "Cargo.lock"),))
        self._initial_configs = {path: self._fingerprint_inputs(inputs) for path, inputs in self._config_inputs.items()}
        self._initial_manifests = self._fingerprint_inputs(self._manifest_inputs)

    def compute_env_table_digest(self, crate_directory: Path) -> str:
        configs = read_cargo_configs(crate_directory, self._directory.context)
        return compute_digest(*(f"{path} {config['env']}" for path, config in configs if "env" in config))

    def list_inputs(self, crate_directory: Path) -> InputSet:
        return self._config_inputs[crate_directory] | self._manifest_inputs

    def compute_fingerprint(
        self, crate_directory: Path, variables: Iterable[str], package_directories: Collection[Path]
    ) -> Fingerprint:
        """Call after cargo has run. `package_directories` are those of the local packages that it built."""
        inputs = self._config_inputs[crate_directory] | _list_manifests(package_directories)
        inputs |= InputSet(
            files=tuple(str(path / MANIFEST_NAME) for path in package_directories if not path.is_dir()),
            optional_files=tuple(str(path / "build.rs") for path in sorted(package_directories)),
            variables=tuple(variables),
        )
        return self._initial_configs[crate_directory] | self._fingerprint_inputs(inputs) | self._manifest_fingerprint

    def invalidate_manifest_fingerprint(self) -> None:
        """Call after each cargo run. The crates of one run share the result, because its size is the workspace's."""
        vars(self).pop("_manifest_fingerprint", None)

    @cached_property
    def _manifest_fingerprint(self) -> Fingerprint:
        return self._initial_manifests | self._fingerprint_inputs(self._manifest_inputs)

    def _fingerprint_inputs(self, inputs: InputSet) -> Fingerprint:
        return compute_fingerprint(inputs, self._directory.environment, self._start_time_ns)

    def _list_config_inputs(self, crate_directory: Path) -> InputSet:
        configs = read_config_files(list_config_candidates(crate_directory, self._directory.context))
        # A recorded command includes these variables only if the user's environment did not have the same values.
        variables = tuple(name for config in configs.values() for name in get_subtable(config, "env"))
        return InputSet(optional_files=tuple(sorted(map(str, configs))), variables=variables)

    def _find_package_directories(self, crate_directories: Collection[Path]) -> list[Path]:
        """Return every package that cargo's resolver reads, including other members and patches that are unused."""
        root, context = self._directory.workspace_root, self._directory.context
        members = extract_strings(
            get_subtable(read_manifest_or_empty(root / MANIFEST_NAME), "workspace").get("members")
        )
        directories = [root, *crate_directories]
        directories += (join_normalized(root, name) for member in members for name in glob.iglob(member, root_dir=root))  # noqa: PTH207
        configs = {path: config for crate in crate_directories for path, config in read_cargo_configs(crate, context)}
        for path, config in configs.items():
            names = (*_iterate_path_keys(get_subtable(config, "patch")), *extract_strings(config.get("paths")))
            directories += (join_normalized(path.parent.parent, name) for name in names)
        # The real paths end the search at a symlink cycle.
        directories_by_real_path: dict[Path, Path] = {}
        for directory in directories:
            if (real_path := directory.resolve()) not in directories_by_real_path:
                directories_by_real_path[real_path] = directory
                names = tuple(_iterate_path_keys(read_manifest_or_empty(directory / MANIFEST_NAME)))
                directories += (join_normalized(directory, name) for name in names)
        return list(directories_by_real_path.values())


def _list_manifests(package_directories: Collection[Path]) -> InputSet:
    """A manifest in a parent directory can be the package's workspace."""
    directories = {*package_directories, *(parent for path in package_directories for parent in path.parents)}
    return InputSet(manifests=tuple(sorted(str(path / MANIFEST_NAME) for path in directories)))


def _iterate_path_keys(table: TomlTable) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict) and key not in _TABLES_WITHOUT_DEPENDENCIES:
            if isinstance(path := value.get("path"), str) and "\0" not in path:
                yield path
            yield from _iterate_path_keys(value)
