#!/usr/bin/env bash
# Sets up all that the tests need, then runs ruff, mypy and pytest. Arguments go to pytest.
# With --quick first, it runs only the tests that are not marked slow.
set -euo pipefail
cd "$(dirname "$0")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/bitgist

# Without CI, the tests that need what could not be installed are skipped.
optional() {
    "$@" || { [ -z "${CI:-}" ] && echo "warning: $1 failed; its tests will be skipped" >&2; }
}

install_from_debian() {
    apt-get update && apt-get install --yes --no-install-recommends "$1"
}

install_program() {
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes -p "$cache/$1" -c conda-forge "$1"
    else
        install_from_debian "$1"
    fi
}

[ -x .venv/bin/python ] || python3 -m venv .venv
export PATH=$PWD/.venv/bin:$PATH:$cache/micropython/bin:$cache/mosquitto/sbin:/usr/sbin
[ -x .venv/bin/uv ] || python -m pip install --quiet uv
uv pip install --quiet --compile-bytecode --python .venv/bin/python -r requirements-dev.txt -e .
uv pip install --quiet --python .venv/bin/python --target .venv/micropython-stubs \
    "micropython-rp2-stubs==1.29.*"

for program in micropython mosquitto; do
    command -v $program >/dev/null || optional install_program $program
done
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1  # the cores are for pytest's workers
run_tests=(pytest --numprocesses auto --dist worksteal)
[ "${1:-}" != --quick ] || exec "${run_tests[@]}" -m "not slow" "${@:2}"

[ -n "${BITGIST_PICO_UF2:-}" ] || optional tests/rig/build-pico-image.sh
command -v "${BITGIST_CHROMIUM:-chromium}" >/dev/null || optional install_from_debian chromium
optional tests/rig/build-qemu-images.sh
optional tests/rig/build-old-micropython.sh
python tests/rig/compile_emulator.py || echo "warning: the emulated Pico will be slow" >&2

scripts/lint.sh
"${run_tests[@]}" "$@"

# Side by side, each in one process, which saves collecting the tests on every core.
[ -z "${CI:-}" ] || printf '%s\n' newest lowest | xargs -n 1 -P 2 scripts/test-versions.sh
