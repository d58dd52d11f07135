#!/usr/bin/env bash
# Python for 64-bit Windows, under Wine. Usage: windows.sh WORKDIR [pytest arguments]
source "$(dirname "$0")/common.sh"

require wine "On Debian: apt-get install wine wine64 binutils"
make_python --platform win-64 python=3.12
rm -f "$work/python/DLLs/_wmi.pyd"  # with it, platform.machine() calls a function that Wine 8 lacks

# Rust extensions, such as the one that reads workbooks, get random bytes from a library that Wine 8 lacks.
# This one passes the call on to an older function that does the same.
printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$work/random.def"
ld -m i386pep --shared -e 0 -o "$work/python/bcryptprimitives.dll" "$work/random.def"

install_wheel python3 -m pip install --upgrade --target "$work/python/Lib/site-packages" --python-version 3.12 \
    --platform win_amd64

drive=Z:  # where Wine shows the host's files
export WINEPREFIX=$work/prefix WINEPATH="$drive$work/python;$drive$work/python/Library/bin"
export WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe=;ucrtbase=n,b'
if [ ! -e "$work/has-windows" ]; then
    wineboot -i >/dev/null 2>&1
    wine winecfg -v win10
    touch "$work/has-windows"
fi

windows_python() {
    wine "$work/python/python.exe" "$@" </dev/null 2>&1 | cat  # under Wine, Python's streams work only as pipes
}
try_with windows_python
