"""The demo workspace: a particle simulation with a shader crate, a shared crate and a host crate."""

from pathlib import Path

from rgpu_core.demo.file_creation import create_files, require_empty_directory

DEMO_SOURCE_DIRECTORY = Path(__file__).with_name("particles")
SHADER_CRATE = "shaders"


def read_demo_files() -> dict[str, bytes]:
    """Return the content of the demo's files by workspace-relative path."""
    root = DEMO_SOURCE_DIRECTORY
    paths = (root / "Cargo.lock", *root.rglob("Cargo.toml"), *root.glob("*/src/*.rs"))
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in sorted(paths)}


def write_demo(directory: Path) -> Path:
    """Write the demo into a new or empty `directory`. In an existing demo, only missing files are written."""
    directory = directory.absolute()
    files = {directory / name: content for name, content in (read_demo_files() | {".gitignore": b"/target\n"}).items()}
    if not all(path.is_file() for path in files if path.name == "Cargo.toml"):
        require_empty_directory(directory)
    with create_files({path: content for path, content in files.items() if not path.exists()}):
        return directory
