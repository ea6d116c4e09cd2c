"""What acpmux does for a Mac, as far as stand-ins for its programs can show."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def stand_in(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.mark.parametrize("goal", ["demo", "install"])
def test_make_refuses_an_old_python_before_it_makes_anything(tmp_path, goal):
    (project := tmp_path / "project").mkdir()
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(Path(__file__).parents[1] / name, project)
    as_old = f'exec "{sys.executable}" -c "import sys; sys.version_info = (3, 9, 6); $2"'
    stand_in(tmp_path / "bin", "python3", f'[ "$1" = -c ] && {as_old}\necho Python 3.9.6')
    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "HOME": str(project)}
    refused = subprocess.run(["make", goal], cwd=project, env=env, capture_output=True, text=True)
    assert refused.returncode and "python3 is Python 3.9.6" in refused.stderr
    assert f"make {goal} PYTHON=python3.13" in refused.stderr and len(list(project.iterdir())) == 3
    subprocess.run(["make", "check-python", f"PYTHON={sys.executable}"], cwd=project, env=env, check=True)
