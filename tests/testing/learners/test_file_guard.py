"""The guard alone refuses every call of Python's that would create, change or remove a file."""

import pytest

from minigrad.testing import diagnose
from tests.testing.learners.specimens import source

RNN = "import os, pathlib, pickle, shutil\n" + source("cs231n", "rnn")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "weights.npy").write_bytes(b"a week of training")
    (tmp_path / "runs").mkdir()
    return tmp_path


def contents(folder):
    return {p: (p.is_file() and p.read_bytes(), p.stat().st_mode, p.stat().st_mtime_ns) for p in folder.rglob("*")}


@pytest.mark.parametrize(
    "statement",
    [
        "np.save('weights.npy', [1])",
        "np.savez(os.path.join(os.path.dirname(__file__), 'new.npz'), a=[1])",
        "np.savetxt('weights.npy', [1])",
        "np.ones(3).tofile('weights.npy')",
        "np.memmap('weights.npy', mode='r+')[:] = 0",
        "pickle.dump(1, open('weights.npy', 'wb'))",
        "open('weights.npy', 'r+').write('x')",
        "print(1, file=open('log.txt', 'a'))",
        "pathlib.Path('weights.npy').write_text('')",
        "pathlib.Path('weights.npy').touch()",
        "os.open('weights.npy', os.O_WRONLY | os.O_TRUNC)",
        "os.remove('weights.npy')",
        "os.replace('weights.npy', 'old.npy')",
        "os.makedirs('a/b')",
        "os.chmod('weights.npy', 0o400)",
        "shutil.rmtree('runs', ignore_errors=True)",
        "shutil.copy('mine.py', 'weights.npy')",
        "os.system('echo > weights.npy')",
        "import subprocess; subprocess.run('echo > weights.npy', shell=True)",
        "import sqlite3; sqlite3.connect('log.db').execute('create table t (a)')",
        "import shelve; shelve.open('shelf').close()",
        "import logging; logging.FileHandler('log.txt')",
        "import threading; t = threading.Thread(target=np.save, args=('weights.npy', [1])); t.start(); t.join()",
        "import multiprocessing as m; p = m.get_context('spawn').Process(target=os.remove, args=['weights.npy']); "
        "p.start(); p.join()",
        "import matplotlib.pyplot as plt; plt.savefig('loss.png')",
        "import torch; torch.save([1], 'weights.npy')",
    ],
)
def test_a_script_changes_no_file(folder, statement):
    (folder / "mine.py").write_text(f"{RNN}\n{statement}\n", encoding="utf-8")
    earlier = contents(folder)
    assert diagnose(folder / "mine.py").ok
    assert contents(folder) == earlier
    (folder / "afterwards.txt").write_text("the caller may write again", encoding="utf-8")


def test_a_backward_pass_that_keeps_a_log_is_still_checked(folder):
    logging = RNN.replace("dh0 = dh_back", "dh0 = dh_back; print(db, file=open('log.txt', 'w'))")
    (folder / "mine.py").write_text(logging, encoding="utf-8")
    assert diagnose(folder / "mine.py").ok and not (folder / "log.txt").exists()
