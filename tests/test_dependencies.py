"""Each package that acpmux imports is declared, pinned, and packed for other machines."""

import ast
import io
import re
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

from acpmux.machines.install import build

TOP = Path(__file__).parent.parent
PROJECT = tomllib.loads((TOP / "pyproject.toml").read_text())["project"]


def name_in(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


@pytest.fixture(scope="module")
def imported():
    """The top-level names that src/ imports from outside the standard library, also inside functions."""
    modules = set()
    for file in (TOP / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"acpmux"}


def test_the_declared_packages_are_the_imported_ones(imported):
    providers = metadata.packages_distributions()
    needed = {name_in(providers[module][0]) for module in imported}
    assert needed == set(map(name_in, PROJECT["dependencies"]))


def test_each_declared_package_is_pinned():
    extras = [requirement for extra in PROJECT["optional-dependencies"].values() for requirement in extra]
    pinned = set(map(name_in, (TOP / "constraints.txt").read_text().split()))
    assert set(map(name_in, [*PROJECT["dependencies"], *extras])) <= pinned


def test_the_build_for_another_machine_has_each_imported_package(imported):
    packed = zipfile.ZipFile(io.BytesIO(build.pack())).namelist()
    assert {f"dependencies/{module}/__init__.py" for module in imported} <= set(packed)
