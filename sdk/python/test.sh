#!/bin/sh
# Installs the package into .venv, lints it and runs its own tests. The conformance suite then uses that .venv.
# HEARTH_TEST_BIN and HEARTH_TEST_MOCK name built programs; without them, both are built.
set -eu
cd "$(dirname "$0")"

if [ -z "${HEARTH_TEST_BIN:-}" ] || [ -z "${HEARTH_TEST_MOCK:-}" ]; then
	export HEARTH_TEST_BIN="$PWD/.venv/server" HEARTH_TEST_MOCK="$PWD/.venv/mockengine"
	go -C ../.. build -o "$PWD/.venv/" ./cmd/server ./test/mockengine
fi

.venv/bin/python -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null || python3 -m venv .venv
PATH="$PWD/.venv/bin:$PATH"
pip install --quiet --disable-pip-version-check --no-compile --group dev .

converter=../../internal/models/converter/launch.py
ruff check --config pyproject.toml . "$converter" ../../test/contract/hooks.py
ruff format --check --config pyproject.toml . "$converter"
mypy ./*.py "$converter"
pytest -q --import-mode=importlib
