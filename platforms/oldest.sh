#!/usr/bin/env bash
# The oldest Python that pyproject.toml allows, with the oldest version that it allows of each dependency.
# Usage: oldest.sh WORKDIR [pytest arguments]
source "$(dirname "$0")/common.sh"

make_python "python=$(sed -n 's/^requires-python = ">=\(.*\)"/\1/p' "$repo/pyproject.toml")" pip
sed -n '/^dependencies/,/^]/s/^ *"\([a-z-]*\)>=\([0-9.]*\)".*/\1==\2/p' "$repo/pyproject.toml" >"$work/oldest.txt"
install_wheel "$work/python/bin/python" -m pip install --constraint "$work/oldest.txt"
try_with "$work/python/bin/python"
