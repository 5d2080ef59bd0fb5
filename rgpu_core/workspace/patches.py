"""`[patch]` tables, which replace registry and git dependencies with local directories."""

from contextlib import suppress
from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.base.errors import InputError
from rgpu_core.workspace.cargo_config import read_cargo_configs
from rgpu_core.workspace.manifest import get_subtable
from rgpu_core.workspace.model import TomlTable
from rgpu_core.workspace.paths import join_normalized

CRATES_IO = "https://github.com/rust-lang/crates.io-index"


class DependencyPatches:
    """The patches of a workspace. cargo's configuration takes precedence over the root manifest."""

    def __init__(self, root: Path, root_table: TomlTable, context: Context) -> None:
        tables = [(root, root_table)]
        # An invalid configuration is reported by the build, not the scan.
        with suppress(InputError):
            tables += [(file.parent.parent, config) for file, config in reversed(read_cargo_configs(root, context))]
        # Whether cargo's configuration has `paths` overrides.
        self.has_path_overrides = any("paths" in table for _, table in tables[1:])
        self._directories: dict[tuple[str, str], Path | None] = {}
        for base, table in tables:
            for source in get_subtable(table, "patch"):
                for name in get_subtable(table, "patch", source):
                    entry = get_subtable(table, "patch", source, name)
                    key, path = (_normalize_source(source), str(entry.get("package", name))), entry.get("path")
                    self._directories[key] = join_normalized(base, path) if isinstance(path, str) else None
        # Equal for patches that resolve every dependency identically.
        self.cache_key = repr((self.has_path_overrides, self._directories))

    def get_directory(self, source: str | None, package: str) -> Path | None:
        """`source` is a repository URL, a registry name, or None for crates.io."""
        return self._directories.get((_normalize_source(source or CRATES_IO), package))


def _normalize_source(source: str) -> str:
    return CRATES_IO if source == "crates-io" else source.lower().rstrip("/").removesuffix(".git")
