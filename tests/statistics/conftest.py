import pytest

from tests.cli.conftest import cli  # noqa: F401
from tests.statistics.helpers import mesa, mesa_without_drivers  # noqa: F401


@pytest.fixture
def write_module(tmp_path, glsl_compiler):
    """A function that compiles GLSL to the file `name`.spv."""

    def compile_to_file(name, stage, source):
        (path := tmp_path / f"{name}.spv").write_bytes(glsl_compiler(stage, source))
        return path

    return compile_to_file
