"""The manual matches the product."""

import re
import shlex
import subprocess
import sys

import pytest

from acpmux.chats.projects import project_file
from acpmux.cli import main as cli
from acpmux.store import config
from tests import generated_code, reference

PAGES = [reference.DOCS.parent / "README.md", *reference.DOCS.glob("*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (reference.DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def prose(page):
    return re.sub(r"`[^`\n]*`", "", page.read_text())


def test_the_reference_pages_and_generated_code_are_current():
    for path, text in (reference.pages() | generated_code.files()).items():
        assert path.read_text() == text, "Run `make docs`."


def test_every_link_leads_to_a_file():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http|#)([^)#]+)", prose(page))]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("name", [name for _, names in cli.TOPICS.values() for name in names])
def test_the_examples_in_a_commands_help_parse(name):
    examples = re.findall(rf"acpmux {name}\b([^|&<>)\n]*)", cli.find(name).about.partition("Examples:")[2])
    assert examples
    for example in examples:
        cli.find(name).parse(shlex.split(example))


def test_every_example_config_is_valid():
    examples = [block for page in PAGES if page.name != "projects.md" for block in blocks(page, "toml")]
    assert len(examples) > 5
    for example in examples:
        assert config.parse(example.encode()) != config.Config(), example


def test_the_example_project_file_is_valid():
    (example,) = blocks("projects.md", "toml")
    assert project_file.parse(example).setup == ["npm", "ci"]


def test_the_python_examples_run(mux):
    examples = blocks("scripting.md", "python")
    done = [subprocess.run([sys.executable, "-c", each], cwd=mux.folder, capture_output=True) for each in examples]
    assert examples and [(each.stderr, b"You said" in each.stdout) for each in done] == [(b"", True)] * len(done)


def test_every_path_on_the_architecture_page_exists():
    root = reference.DOCS.parent
    paths = re.findall(
        r"`([\w/]+/|[\w/]+\.(?:py|tsx?)|\w+/[\w/]+\.toml)`", (reference.DOCS / "architecture.md").read_text()
    )
    below = {path: root if path.startswith(("web/", "tests/", "src/")) else root / "src/acpmux" for path in paths}
    assert len(paths) > 100
    assert [path for path in paths if "TOPIC" not in path and not (below[path] / path).exists()] == []


def test_the_reference_names_no_type_by_its_python_module():
    assert "acpmux.wire." not in (reference.DOCS / "protocol.md").read_text()
