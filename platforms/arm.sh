#!/usr/bin/env bash
# Linux on 64-bit ARM, emulated by qemu. Usage: arm.sh WORKDIR [pytest arguments]
# qemu on x86 does not show ARM's weaker ordering of memory.
source "$(dirname "$0")/common.sh"

require qemu-aarch64-static "On Debian: apt-get install qemu-user-static libc6-arm64-cross libstdc++6-arm64-cross"
make_python --platform linux-aarch64 python=3.12
install_wheel python3 -m pip install --upgrade --target "$work/site" --python-version 3.12 \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64
export PYTHONPATH=$work/site
# Linux cannot start the ARM program itself, so Python is told that this script is its executable.
cat >"$work/python/bin/emulated" <<END
#!/bin/sh
exec qemu-aarch64-static -0 "\$0" -cpu neoverse-n1 -L /usr/aarch64-linux-gnu "$work/python/bin/python3.12" "\$@"
END
chmod +x "$work/python/bin/emulated"
try_with "$work/python/bin/emulated"
