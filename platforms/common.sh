# What the recipes share. Each is called as RECIPE WORKDIR [pytest arguments], and keeps its environment in WORKDIR.
set -euo pipefail
repo=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
mkdir -p "$1"
work=$(realpath "$1")
shift
tests=("$@")
unset PYTHONPATH  # the wheel is what is being tried, and not the checkout

# require PROGRAM ADVICE
require() {
    command -v "$1" >/dev/null || { echo "This platform needs $1. $2" >&2; exit 1; }
}

# make_python ARGUMENTS: a Python from conda-forge in $work/python, unless an earlier run made it.
make_python() {
    require micromamba "It fetches that platform's Python from conda-forge."
    if [ ! -e "$work/has-python" ]; then
        micromamba create -y -q -p "$work/python" -c conda-forge "$@"
        touch "$work/has-python"
    fi
}

# install_wheel PIP_COMMAND...: build and install the checkout. Dependencies are fetched again only when they change.
install_wheel() {
    rm -f "$work"/minigrad-*.whl
    python3 -m pip wheel -q --no-deps -w "$work" "$repo"
    if ! cmp -s "$repo/pyproject.toml" "$work/installed.toml"; then
        "$@" -q --no-compile --only-binary=:all: "$work"/minigrad-*.whl pytest psutil xlsxwriter colorama
        cp "$repo/pyproject.toml" "$work/installed.toml"
    fi
    "$@" -q --no-compile --no-deps --force-reinstall "$work"/minigrad-*.whl
}

# try_with PYTHON_COMMAND...: run smoke.py with an empty compile cache, and then the tests that were asked for.
try_with() {
    rm -rf "$work/scratch"
    mkdir "$work/scratch"
    export MINIGRAD_CACHE=${drive:-}$work/scratch/cache
    (cd "$work/scratch" && "$@" "$repo/platforms/smoke.py")
    if [ ${#tests[@]} -gt 0 ]; then
        (cd "$repo" && "$@" -B -m pytest -q -p no:cacheprovider "${tests[@]}")
    fi
}
