import pytest

from tests.spirv.helpers import SAMPLE_ASSEMBLY, assemble_spirv


@pytest.fixture(scope="session")
def sample_bytes(tools):
    """The binary of `SAMPLE_ASSEMBLY`."""
    return assemble_spirv(tools, SAMPLE_ASSEMBLY)
