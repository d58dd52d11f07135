#!/usr/bin/env bash
# Another version of Python, such as 3.14 or the free-threaded 3.14t.
# Usage: python.sh VERSION WORKDIR [pytest arguments]
version=$1
shift
source "$(dirname "$0")/common.sh"

case $version in
    *t) make_python "python=${version%t}" python-freethreading pip ;;
    *) make_python "python=$version" pip ;;
esac
install_wheel "$work/python/bin/python" -m pip install
try_with "$work/python/bin/python"
