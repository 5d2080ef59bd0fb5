import pytest

from tests.link.helpers import compile_gallery, create_linker


@pytest.fixture(scope="session")
def gallery(tmp_path_factory):
    """A linker for all entry points of the gallery crate."""
    base_module, _ = compile_gallery(tmp_path_factory.mktemp("gallery"), ("exotic",))
    return create_linker(base_module)
