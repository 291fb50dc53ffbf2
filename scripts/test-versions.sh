#!/usr/bin/env bash
# Runs the quick tests in one of two other environments. Further arguments go to pytest.
#
#   test-versions.sh newest    the newest Python that can be had, and at least 3.13
#   test-versions.sh lowest    the lowest version of each dependency that pyproject.toml allows
#
# In CI, scripts/test.sh runs both, after it has set up .venv and the programs that they need.
set -euo pipefail
cd "$(dirname "$0")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/bitgist
venv=$cache/venv-${1:?give newest or lowest}

install() {
    uv pip install --quiet --compile-bytecode --python "$venv" "$@" -e .
}

newest() {
    local python='>=3.13' # which uv finds on this machine, or downloads
    if command -v micromamba >/dev/null; then
        python=$cache/python/bin/python
        [ -x "$python" ] || micromamba create --quiet --yes -p "$cache/python" -c conda-forge "python>=3.13"
    fi
    [ -x "$venv/bin/python" ] || uv venv --quiet --clear --python "$python" "$venv"
    install -r requirements-dev.txt
}

# The product's versions are settled first, so that no test tool can raise one.
lowest() {
    [ -x "$venv/bin/python" ] || uv venv --quiet --clear --python .venv/bin/python "$venv"
    uv pip compile --quiet --python "$venv" --resolution lowest-direct --all-extras \
        --only-binary={numpy,scipy,scikit-learn,pandas,pyarrow,python-calamine} \
        pyproject.toml >"$venv/lowest.txt"
    install -r "$venv/lowest.txt" --group dev
}

case $1 in
newest | lowest) "$1" ;;
*) echo "error: give newest or lowest, not $1" >&2 && exit 2 ;;
esac
echo "$1: the quick tests on $("$venv/bin/python" --version)"
PATH=$venv/bin:$PATH exec pytest --quiet -p no:cacheprovider -m "not slow" "${@:2}"
