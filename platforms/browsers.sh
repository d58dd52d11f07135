#!/usr/bin/env bash
# The page of `minigrad explain` in Firefox, and in WebKit, which is Safari's engine. Usage: browsers.sh WORKDIR
source "$(dirname "$0")/common.sh"

advice="On Debian: apt-get install firefox-esr webkit2gtk-driver xvfb xauth"
webkit=$(echo /usr/lib/*/webkit2gtk-*/MiniBrowser | cut -d' ' -f1)
for program in firefox-esr xvfb-run "$webkit"; do require "$program" "$advice"; done

[ -e "$work/venv/bin/pip" ] || python3 -m venv "$work/venv"
install_wheel "$work/venv/bin/python" -m pip install
rm -rf "$work/scratch"
mkdir "$work/scratch"
cd "$work/scratch"
MINIGRAD_CACHE=$work/scratch/cache xvfb-run -a "$work/venv/bin/python" "$repo/platforms/browsers.py" "$webkit"
