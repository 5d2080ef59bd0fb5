from pathlib import Path

from rgpu_core import Crate, Failure, Workspace


class ScanState:
    def __init__(self, start_directory: Path) -> None:
        self.start_directory = start_directory
        self.workspace: Workspace | None = None
        self.failure: Failure | None = None
        self.crates_by_path: dict[Path, Crate] = {}

    def set_result(self, result: Workspace | Failure) -> None:
        self.workspace, self.failure = (None, result) if isinstance(result, Failure) else (result, None)
        self.crates_by_path = {crate.path: crate for crate in self.crates}

    @property
    def is_complete(self) -> bool:
        return bool(self.workspace or self.failure)

    @property
    def root(self) -> Path:
        return self.workspace.root if self.workspace else self.start_directory

    @property
    def crates(self) -> tuple[Crate, ...]:
        return self.workspace.crates if self.workspace else ()

    @property
    def buildable_crates(self) -> list[Crate]:
        return [crate for crate in self.crates if is_buildable(crate)]


def is_buildable(crate: Crate) -> bool:
    return crate.error is None and (crate.is_shader or crate.in_default_build)
