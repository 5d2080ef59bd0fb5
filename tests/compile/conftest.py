import os
import shutil

import pytest

from rgpu_core.workspace.cargo_config import get_cargo_home
from tests.compile.helpers import (
    SPIRV_STD,
    GitRepository,
    Project,
    create_library_source,
    create_shader_source,
    format_path_dependencies,
)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "work space é")


@pytest.fixture
def sample_project(project):
    """A project whose shader crate `gpu` stores `common::VALUE`, which is 1001."""
    project.add_crate("common", create_library_source(1001))
    project.add_crate("gpu", create_shader_source("common::VALUE"), SPIRV_STD + format_path_dependencies("common"))
    return project


@pytest.fixture
def git_repository(tmp_path, context):
    """An empty repository for a git dependency. cargo's clone and checkouts are removed afterwards."""
    repository = GitRepository(tmp_path / f"rgpu-test-{os.urandom(4).hex()}")
    yield repository
    for path in get_cargo_home(context).glob(f"git/*/{repository.path.name}-*"):
        shutil.rmtree(path)
