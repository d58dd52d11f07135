"""Opens pages of `minigrad explain` in Firefox and WebKit, where browsers.js works every control.

Run it in an empty folder, on a screen, with the path of WebKit's MiniBrowser. Debian has no driver for Firefox, so the
page tests itself, and reports through its console, which both browsers can copy to their standard output.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from minigrad.cli.main import main
from minigrad_models import train

REPORT = "REPORT "
PATIENCE = 300  # seconds, for each page
FIREFOX_SETTINGS = {
    "devtools.console.stdout.content": True,
    "network.dns.disabled": True,  # the page needs no network, and Firefox is not to call home
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
CATCH_ERRORS = "<script>const faults = []; addEventListener('error', (event) => faults.push(event.message));</script>"


def write_pages() -> list[Path]:
    """The default page, and that of a model with attention, each with the trial added."""
    Path("pairs.tsv").write_text("".join(f"{n * 7919:012}\t{n}\n" for n in range(60)))
    train("pairs.tsv", "pairs.npz", task="pairs", model="AttentionSeq2seq", hidden_size=8, steps=20)
    for options in "-o default.html", "-o attention.html --model pairs.npz --text 000000079190":
        main(["explain", *options.split()], standalone_mode=False)
    trial, pages = Path(__file__).with_suffix(".js").read_text("utf-8"), sorted(Path.cwd().glob("*.html"))
    for page in pages:
        text = page.read_text("utf-8").replace("<body>", "<body>" + CATCH_ERRORS, 1)
        page.write_text(f"{text}<script>{trial}</script>", "utf-8")
    return pages


def firefox(home: Path) -> list[str]:
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in FIREFOX_SETTINGS.items()]
    (home / "user.js").write_text("".join(lines))
    return ["firefox-esr", "--offline", "--no-remote", "--profile", str(home)]


def webkit(home: Path) -> list[str]:
    return [sys.argv[1], "--enable-write-console-messages-to-stdout=true"]


def report_of(command: list[str], page: Path, home: Path) -> dict:
    """What the page's trial says in the browser that `command` starts."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": os.environ | {"HOME": str(home)}}
    with subprocess.Popen([*command, page.as_uri()], encoding="utf-8", start_new_session=True, **options) as browser:
        timer = threading.Timer(PATIENCE, os.killpg, [browser.pid, signal.SIGKILL])
        timer.start()
        said = []
        try:
            for line in browser.stdout:
                if REPORT in line:  # in hexadecimal, since each browser quotes a message in its own way
                    return json.loads(bytes.fromhex(line.split(REPORT)[1].strip('"\n ')))
                said.append(line)
        finally:
            timer.cancel()
            os.killpg(browser.pid, signal.SIGKILL)
    return {"controls": 0, "charts": 0, "faults": ["There was no report. The browser said:\n" + "".join(said)]}


faults = []
for page in write_pages():
    for browser in firefox, webkit:
        with tempfile.TemporaryDirectory() as home:
            report = report_of(browser(Path(home)), page, Path(home))
        print(f"{page.name} in {browser.__name__}: {report['controls']} controls, {report['charts']} charts")
        faults += [f"{page.name} in {browser.__name__}: {fault}" for fault in report["faults"]]
sys.exit("\n".join(faults) or None)
