import os
import subprocess
import sys
from pathlib import Path


def start(script, **environment):
    """A new Python process, in which warnings are errors."""
    command = [sys.executable, "-W", "error", "-c", script]
    return subprocess.Popen(command, env=os.environ | environment, cwd=Path(__file__).parents[2])


def run(script, count=1, **environment):
    """The script must succeed in so many processes at once."""
    processes = [start(script, **environment) for _ in range(count)]
    assert [process.wait() for process in processes] == [0] * count
