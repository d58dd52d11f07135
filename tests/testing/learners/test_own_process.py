"""A file is run in a process of its own, among throwaway copies of the learner's files."""

import os
import tempfile

import numpy as np
import pytest
import scipy.io

from minigrad import InputError
from minigrad.testing import diagnose
from minigrad.testing.learners.throwaway import MEGABYTES
from tests.testing.learners.specimens import source

pytestmark = pytest.mark.usefixtures("own_process")

RNN = "import glob, os, pathlib, sys\n" + source("cs231n", "rnn")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A learner's home. Temporary files go beside it, and must be gone at the end."""
    for folder in ("home/course/week", "home/course/data", "home/lib", "temporary"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    yield tmp_path / "home"
    assert not os.listdir(tmp_path / "temporary")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def check(home, text):
    (home / "course/week/mine.py").write_text(text, encoding="utf-8")
    return diagnose(home / "course/week/mine.py")


def test_compiled_code_and_finalizers_change_no_file(home):
    for folder in (".", "course/week", "course/data", "lib"):
        (home / folder / "W.mtx").write_text("a week of training", encoding="utf-8")
    save_beside = "import os, scipy.io\nscipy.io.mmwrite(os.path.dirname(__file__) + '/W.mtx', [[0.0]])\n"
    (home / "lib/helper.py").write_text(save_beside, encoding="utf-8")
    script = f"""{RNN}{save_beside}
for path in 'W.mtx', 'new.mtx', '../data/W.mtx', os.path.expanduser('~/W.mtx'):
    os.path.exists(path)
    scipy.io.mmwrite(path, [[7.0]])
    assert scipy.io.mmread(path) == 7
sys.path.append({str(home / "lib")!r})
import helper
os.chdir({str(home / "course/data")!r})
scipy.io.mmwrite('W.mtx', [[0.0]])

import importlib, weakref
real = {str(home / "W.mtx")!r}
weakref.finalize(np, scipy.io.mmwrite, real, [[0.0]])
importlib.import_module('atexit').register(scipy.io.mmwrite, real, [[0.0]])
class Model:
    def __del__(self, save=scipy.io.mmwrite, path=real):
        save(path, [[0.0]])
model = Model()
"""
    earlier = contents(home) | {home / "course/week/mine.py": script.replace("\n", os.linesep).encode()}
    diagnosis = check(home, script)
    assert diagnosis.ok and not diagnosis.notes
    assert contents(home) == earlier


def test_data_and_modules_nearby_are_read_as_usual(home):
    (home / "course/week/input.txt").write_text("1 2", encoding="utf-8")
    (home / "course/data/__init__.py").write_text("import os\nFOLDER = os.path.dirname(__file__)", encoding="utf-8")
    (home / "lib/own.txt").write_text("3", encoding="utf-8")
    for name in "abc":
        np.save(home / f"course/data/{name}.npy", ord(name))
    scipy.io.mmwrite(home / "course/week/W.mtx", [[5.0]])
    demo = f"""
import argparse, scipy.io
argparse.ArgumentParser().parse_args()
assert np.loadtxt('input.txt').sum() == 3 and open('input.txt').read() == '1 2'
assert sorted(os.listdir()) == ['W.mtx', 'input.txt', 'mine.py'] and not os.path.exists('other.txt')
assert scipy.io.mmread('W.mtx') == 5
from data import FOLDER
assert np.load(FOLDER + '/a.npy') == 97
assert sorted(np.load(path) for path in glob.glob('../*/*.npy')) == [97, 98, 99]
assert (pathlib.Path.home() / 'lib/own.txt').read_text() == open({str(home / "lib/own.txt")!r}).read() == '3'
"""
    diagnosis = check(home, RNN + demo)
    assert diagnosis.ok and not diagnosis.notes


def test_the_report_names_real_paths_and_data_that_is_too_large(home):
    with (home / "course/week/big.bin").open("wb") as file:
        file.truncate(MEGABYTES * 10**6 + 1)
    demo = "raise ValueError(__file__)\nassert os.path.isfile('big.bin')\nopen('big.bin', 'rb')\n"
    diagnosis = check(home, RNN.replace("dWh += ", "dWh = ") + demo)
    path = str((home / "course/week/mine.py").resolve())
    assert diagnosis.checks[0].changes[0].file == path and diagnosis.checks[0].line
    named, too_large = diagnosis.notes
    assert f"ValueError: {path}\n" in named and "only 500 MB while it is checked, and big.bin" in too_large


def test_a_script_that_ends_python_does_not_end_the_caller(home):
    with pytest.raises(InputError, match=r"mine\.py ended the Python that ran it, with status 3"):
        check(home, f"{RNN}os._exit(3)")


@pytest.mark.parametrize("store", ["_dbm", "_gdbm", "tables"])
def test_the_compiled_stores_behind_shelve_and_to_hdf_are_not_loaded(home, store):
    """They write to a full path unseen. Few machines have all three, so the refusal itself is what is tested."""
    diagnosis = check(home, f"{RNN}\nimport importlib\nimportlib.import_module('builtins').__import__({store!r})\n")
    assert diagnosis.ok and f"{store} is not loaded" in str(diagnosis)
