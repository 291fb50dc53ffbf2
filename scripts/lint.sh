#!/usr/bin/env bash
# ruff on everything; mypy on the host's source, then on the board's against MicroPython's stubs.
set -euo pipefail
cd "$(dirname "$0")/.."
stubs=${MICROPYTHON_STUBS:-.venv/micropython-stubs}

ruff check .
ruff format --check .
mypy

board_types() {
    MYPYPATH=$stubs:shared:firmware:boards mypy --config-file scripts/board-mypy.ini \
        --custom-typeshed-dir "$stubs" --cache-dir .mypy_cache/board "$@"
}
board_types firmware shared boards/*.py
board_types boards/virtual/*.py
