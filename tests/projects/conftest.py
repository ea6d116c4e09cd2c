import pytest

from tests.machines.conftest import far  # noqa: F401
from tests.projects.repository import Repository


@pytest.fixture
def repository(mux):
    return Repository(mux)
