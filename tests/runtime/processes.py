import os
import subprocess
import sys
from pathlib import Path


def run(script, count=1, **environment):
    """The script must succeed in so many new Python processes at once. Warnings are errors in them."""
    command, root = [sys.executable, "-W", "error", "-c", script], Path(__file__).parents[2]
    processes = [subprocess.Popen(command, env=os.environ | environment, cwd=root) for _ in range(count)]
    assert [process.wait() for process in processes] == [0] * count
