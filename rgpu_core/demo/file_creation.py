"""Creating files in a user's directory, with rollback on failure and without overwriting."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from rgpu_core.base.errors import InputError


def require_empty_directory(directory: Path) -> None:
    """Raise `InputError` if `directory` exists and contains anything other than `.git`."""
    try:
        has_files = any(path.name != ".git" for path in directory.iterdir())
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"{directory}: {error.strerror}") from error
    if has_files:
        raise InputError(f"{directory}: the directory is not empty", hint="specify a new or empty directory")


@contextlib.contextmanager
def create_files(files: Mapping[Path, bytes]) -> Iterator[None]:
    """Write `files`, and remove them again if a write or the block raises."""
    with contextlib.ExitStack() as rollback:
        try:
            for path, content in files.items():
                for directory in reversed([parent for parent in path.parents if not parent.exists()]):
                    directory.mkdir()
                    rollback.callback(directory.rmdir)
                with path.open("xb") as file:
                    rollback.callback(path.unlink)
                    file.write(content)
        except (FileExistsError, NotADirectoryError) as error:
            raise InputError(f"{error.filename}: {error.strerror}") from error
        yield
        rollback.pop_all()
