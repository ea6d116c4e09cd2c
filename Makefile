PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
NODE_READY := web/node_modules/.package-lock.json
BROWSER_READY := .venv/.browser-ready
PREFIX ?= $(HOME)/.local
SEED ?= 1
GOALS := $(MAKECMDGOALS)
HOST_TESTS := tests/ssh tests/test_doctor.py tests/sandbox tests/test_service.py
MOVE_TESTS := tests/folders tests/machines tests/moves tests/recovery
OTHER_TESTS := $(addprefix --ignore ,$(HOST_TESTS) tests/chaos tests/real tests/tui tests/web)

.PHONY: demo web test test-moves test-faults test-hosts test-tui test-web test-chaos test-agents test-agents-all
.PHONY: test-installs test-skypilot chaos lint lint-web format bench bench-scale docs install check-python

demo: $(READY)
	@$(BIN)/acpmux demo

# For an editable install. A wheel builds its own.
web: $(NODE_READY)
	npm --prefix web run --silent build

test: $(READY)
	$(BIN)/pytest -n 4 --dist worksteal $(OTHER_TESTS) $(addprefix --ignore ,$(MOVE_TESTS)) -m "not faults"

test-moves: $(READY)
	$(BIN)/python -m tests.real.install_engines git
	$(BIN)/pytest -n 4 --dist worksteal $(MOVE_TESTS) -m "not faults"

test-faults: $(READY)
	$(BIN)/pytest -n 3 --dist worksteal $(OTHER_TESTS) -m faults

test-hosts: $(READY)
	$(BIN)/pytest -n 3 --dist worksteal $(HOST_TESTS)

test-tui: $(READY)
	$(BIN)/pytest -n 3 --dist worksteal tests/tui

test-web: web $(BROWSER_READY)
	$(BIN)/pytest -n 2 --dist worksteal tests/web

test-agents: CHOSEN := -m "not thorough"
test-agents-all: PACKAGES := all
test-agents test-agents-all: $(READY)
	$(BIN)/python -m tests.real.install $(PACKAGES)
	$(BIN)/python -m tests.real.install_engines kubernetes
	$(BIN)/python -m tests.real.offline $(BIN)/pytest -n 3 --dist worksteal $(CHOSEN) tests/real

test-chaos: $(READY)
	$(BIN)/pytest -n 2 tests/chaos
	$(BIN)/python -m tests.chaos --sabotage
	$(BIN)/python -m tests.chaos

# Not in CI: these take minutes.
chaos: $(READY)
	$(BIN)/python -m tests.chaos --seed $(SEED) --seconds 1200

test-installs: $(BROWSER_READY)
	$(BIN)/python -m tests.installs

test-skypilot: $(READY)
	$(BIN)/python -m tests.real.install_engines skypilot
	$(BIN)/python -m tests.real.offline $(BIN)/pytest tests/real/check_providers_skypilot.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports
	$(BIN)/python -m tests.import_circles

lint-web: $(READY) $(NODE_READY)
	$(BIN)/python web/write_types.py > web/src/wire/table.ts
	npm --prefix web run --silent lint

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: web $(BROWSER_READY)
	$(BIN)/python -m bench

bench-scale: $(READY)
	$(BIN)/python -m bench scale

docs: $(READY)
	$(BIN)/python -m tests.generated_code
	$(BIN)/python -m tests.reference

# By path, never by name: the name acpmux on PyPI is someone else's.
install: check-python
	$(PYTHON) -m venv "$(PREFIX)/share/acpmux/venv"
	"$(PREFIX)/share/acpmux/venv/bin/pip" install --quiet --constraint constraints.txt .
	mkdir -p "$(PREFIX)/bin"
	ln -sf "$(PREFIX)/share/acpmux/venv/bin/acpmux" "$(PREFIX)/bin/acpmux"
	@echo "Installed $(PREFIX)/bin/acpmux. If an older one is running, run: acpmux daemon restart"
	@command -v acpmux >/dev/null || echo "Add $(PREFIX)/bin to your PATH."

# A Mac's own python3 is too old, and pip would say so only after a .venv had been made with it.
check-python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "acpmux needs Python 3.11 or newer, and $(PYTHON) is $$($(PYTHON) --version 2>/dev/null || echo missing)."; \
		echo "Install one, on a Mac with 'brew install python@3.13', and run: make $(GOALS) PYTHON=python3.13"; \
		exit 1; } >&2

$(READY): pyproject.toml constraints.txt
	@$(MAKE) --no-print-directory check-python GOALS="$(MAKECMDGOALS)"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(BROWSER_READY): $(READY)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[browser]'
	touch $@

$(NODE_READY): web/package.json web/package-lock.json
	npm --prefix web ci
