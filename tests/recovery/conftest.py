from tests.machines.conftest import far  # noqa: F401
