"""cargo's configuration files, and the target directory that they and the environment select."""

from collections.abc import Iterable
from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.base.files import write_atomic
from rgpu_core.workspace.manifest import get_subtable, read_manifest
from rgpu_core.workspace.model import TomlTable
from rgpu_core.workspace.paths import join_normalized


def get_cargo_home(context: Context) -> Path:
    return Path(context.environment.get("CARGO_HOME") or Path.home() / ".cargo").absolute()


def list_config_directories(directory: Path, context: Context) -> list[Path]:
    """Return the directories that cargo searches when run in `directory`, highest precedence first."""
    ancestors = (directory, *directory.parents)
    return list(dict.fromkeys([*(ancestor / ".cargo" for ancestor in ancestors), get_cargo_home(context)]))


def list_config_candidates(directory: Path, context: Context) -> list[Path]:
    """Return every file that cargo looks for when run in `directory`."""
    return [path / name for path in list_config_directories(directory, context) for name in ("config", "config.toml")]


def read_cargo_configs(directory: Path, context: Context) -> list[tuple[Path, TomlTable]]:
    """Return the files that cargo reads when run in `directory`, highest precedence first."""
    # If both files exist, cargo reads `config`.
    configs = read_config_files(
        parent / "config" if (parent / "config").is_file() else parent / "config.toml"
        for parent in reversed(list_config_directories(directory, context))
    )
    return [(file, config) for file, config in configs.items() if config or file.is_file()]


def read_config_files(files: Iterable[Path]) -> dict[Path, TomlTable]:
    """Read `files` in reverse order, each before the files that it includes. A missing file is empty."""
    pending = list(files)
    configs: dict[Path, TomlTable] = {}
    while pending:
        if (file := pending.pop()) not in configs:
            configs[file] = read_manifest(file) if file.is_file() else {}
            included = configs[file].get("include", [])
            for entry in included if isinstance(included, list) else [included]:
                if isinstance(path := entry.get("path") if isinstance(entry, dict) else entry, str):
                    pending.append(join_normalized(file.parent, path))
    return configs


def create_target_directory(path: Path) -> None:
    """Create `path` and its subdirectory `rgpu`. `CACHEDIR.TAG` excludes them from backups and from fingerprints.

    cargo tags a target directory only if it creates it, and `cargo clean --target-dir` refuses one without the tag.
    """
    for directory in (path / "rgpu",) if path.exists() else (path, path / "rgpu"):
        write_atomic(directory / "CACHEDIR.TAG", b"Signature: 8a477f597d28d172789f06886806bc55\n")


def find_target_directory(workspace_root: Path, context: Context) -> Path:
    if path := context.environment.get("CARGO_TARGET_DIR") or context.environment.get("CARGO_BUILD_TARGET_DIR"):
        return Path(path).resolve()
    for file, config in read_cargo_configs(workspace_root, context):
        if isinstance(path := get_subtable(config, "build").get("target-dir"), str):
            return join_normalized(file.parent.parent, path)
    return workspace_root / "target"
