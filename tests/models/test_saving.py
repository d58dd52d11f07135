"""A model on disk is never lost, and shows its data to nobody new."""

import errno
import json
import os
import shutil
import signal
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm
from minigrad import files
from minigrad_models.corpus.datasets import item_keys
from minigrad_models.corpus.source import SourceFile

NAMES = [a + b for a in "abc" for b in "abc"]
VERSION_1 = Path(__file__).with_name("version-1")
posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")


@pytest.fixture(autouse=True)
def names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("names").write_text("\n".join(NAMES))
    umask = os.umask(0o022)
    yield
    os.umask(umask)


def train(file="names", output="m.npz", **options):
    return mm.train(file, output, **{"steps": 20, "hidden_size": 8} | options)


def at_step(step, action):
    return lambda progress: progress.checkpoint.step == step and action()


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def mode(path):
    return os.stat(path).st_mode & 0o777


def novel(path="m.npz", **options):
    return mm.sample(mm.load(path), 20, novel=True, temperature=2, rng=np.random.default_rng(0), **options)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"learning_rate": 1e30}, mg.InputError),
        ({"learning_rate": 30}, mg.InputError),  # the loss stays finite, and the run ends
        ({"watch": at_step(3, ctrl_c)}, KeyboardInterrupt),
        ({"learning_rate": 30, "watch": at_step(13, ctrl_c)}, KeyboardInterrupt),
    ],
)
def test_overwrite_keeps_the_old_model_until_the_new_run_has_learned(options, error):
    train()
    old = Path("m.npz").read_bytes()
    with pytest.raises(error, match=r"m\.npz is unchanged"):
        train(overwrite=True, **options)
    assert Path("m.npz").read_bytes() == old and sorted(os.listdir()) == ["m.npz", "names"]


def test_overwrite_replaces_the_old_model_once_the_new_run_has_learned():
    Path("m.npz").write_text("old")
    Path("names").write_text("\n".join(f"{name}saurus" for name in NAMES))
    with pytest.raises(KeyboardInterrupt, match="saved"):
        train(overwrite=True, watch=at_step(13, ctrl_c))
    assert mm.load("m.npz").step == 13


def test_overwrite_by_a_finished_run_that_learned_only_its_training_part():
    Path("m.npz").write_text("old")
    Path("names").write_text("aaaaaaaa\nbbbbbbbb")
    assert not train(overwrite=True, steps=40).has_learned and mm.load("m.npz").step == 40


def test_a_first_run_that_fails_at_once_leaves_nothing():
    with pytest.raises(mg.InputError, match="Nothing was saved"):
        train(learning_rate=1e30)
    assert os.listdir() == ["names"]


@pytest.mark.parametrize("step", [1, 15])
@pytest.mark.parametrize("options", [{}, {"overwrite": True}, {"resume": True}])
def test_a_second_run_to_one_output_is_refused(step, options):
    def rival():
        with pytest.raises(mg.InputError, match="another run is writing"):
            train(output=Path("m.npz").absolute(), **options)
        refused.append(True)

    refused = []
    train(seed=7, watch=at_step(step, rival))
    assert refused and mm.load("m.npz").recipe.seed == 7


@posix
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP])
def test_a_drive_with_no_locks_still_has_one_writer(code):
    def rival():
        with pytest.raises(mg.InputError, match=r"another run is writing.*\.m\.npz\.held"):
            train(overwrite=True)
        refused.append(True)

    refused = []
    with patch("fcntl.flock", side_effect=OSError(code, os.strerror(code))):
        train(watch=at_step(15, rival))
    assert refused and mm.load("m.npz").step == 20 and set(os.listdir()) == {"names", "m.npz"}


@pytest.mark.parametrize("save", [lambda: train(output="m[1]"), lambda: mm.Rnnlm(3, 2, 2).save_params("m[1]")])
def test_the_next_writer_removes_what_a_killed_one_left(save):
    others = [".m[1].old.12.partial", ".m1.12.partial"]
    for name in [".m[1].12.partial", ".m[1].lock", *others]:
        Path(name).touch()
    save()
    assert set(os.listdir()) == {"m[1]", "names", *others}


@pytest.fixture
def held_open(monkeypatch):
    """Files in this list cannot be replaced, as on Windows while they are open."""

    def rename(partial, target):
        if target.name in held:
            raise PermissionError(errno.EACCES, "Access is denied")
        os.replace(partial, target)

    held = []
    monkeypatch.setattr(files, "_rename", rename)
    return held


def test_training_goes_on_while_its_checkpoint_is_held_open(held_open, caplog):
    held_open.append("m.npz")
    train(watch=at_step(15, held_open.clear))
    assert mm.load("m.npz").step == 20 and "Training goes on" in caplog.text


def test_a_run_whose_checkpoint_stays_open_is_saved_beside_it(held_open):
    Path("m-2.npz").write_text("taken")
    with pytest.raises(mg.InputError, match=r"saved in m-3\.npz"):
        train(watch=at_step(15, lambda: held_open.append("m.npz")))
    assert (mm.load("m.npz").step, Path("m-2.npz").read_text(), mm.load("m-3.npz").step) == (10, "taken", 20)


def test_a_checkpoint_that_is_really_open_for_a_while():
    def watch(progress):
        if progress.checkpoint.step == 15:
            files.append(open("m.npz", "rb"))  # noqa: SIM115
        if progress.checkpoint.step == 25:
            files.pop().close()

    files = []
    train(steps=30, watch=watch)
    assert mm.load("m.npz").step == 30


@posix
@pytest.mark.parametrize(("given", "wanted"), [(0o600, 0o600), (0o400, 0o600), (0o640, 0o640), (0o777, 0o644)])
def test_a_checkpoint_is_no_more_readable_than_its_training_file(given, wanted):
    os.chmod("names", given)
    train()
    mm.load("m.npz").save("copy.npz")
    assert mode("m.npz") == mode("copy.npz") == wanted


@posix
def test_permissions_only_ever_narrow():
    train()
    os.chmod("names", 0o600)
    train(resume=True, steps=30)
    assert mode("m.npz") == 0o600
    os.chmod("names", 0o644)
    train(resume=True, steps=40)
    mm.Rnnlm(3, 2, 2).save_params("m.npz")
    assert mode("m.npz") == 0o600


@posix
def test_a_private_folder_and_another_group_count_too():
    os.mkdir("private", 0o700)
    shutil.move("names", "private")
    train("private/names", "m.npz")
    train("private/names", "private/m.npz")
    assert (mode("m.npz"), mode("private/m.npz")) == (0o600, 0o644)
    os.chmod("private/names", 0o640)
    readers, group = files.Readers.of("private/names"), os.stat("private/names").st_gid
    assert readers.widest_mode(Path("private/m.npz").resolve(), group + 1) == 0o700


def test_a_checkpoint_holds_no_hash_of_a_name():
    train()
    content = Path("m.npz").read_bytes()
    assert not any(key.tobytes() in content for key in item_keys(NAMES))
    with np.load("m.npz") as arrays:
        assert arrays["format_version"] == 2 and "seen" not in arrays


def test_novel_reads_the_training_file_wherever_it_can_be_found(monkeypatch):
    os.mkdir("project")
    Path("project/t.csv").write_text("nº,child\n" + "".join(f"1,{name}\n" for name in NAMES), encoding="cp1252")
    train("project/t.csv", "project/m.npz", column="child", encoding="cp1252")
    found = novel("project/m.npz")
    assert len(set(found) - set(NAMES)) == 20
    shutil.copy("project/m.npz", "m.npz")
    os.rename("project", "moved")
    assert novel("moved/m.npz") == novel(training_file="moved/t.csv") == found
    with pytest.raises(mg.InputError, match=r"not at.*t\.csv.*--training-file"):
        novel()
    monkeypatch.chdir("moved")
    assert novel("../m.npz") == found


@pytest.mark.parametrize(
    ("file", "output", "kept"),
    [
        ("secret/names", "secret/m", "names"),
        ("secret/data/names", "secret/m", "data/names"),
        ("secret/names", "out/m", "names"),
    ],
)
def test_a_checkpoint_names_no_folder_but_those_below_its_own(file, output, kept):
    os.makedirs("secret/data"), os.mkdir("out"), shutil.copy("names", file)
    train(file, output)
    assert paths_in(output) == [kept] and b"secret" not in Path(output).read_bytes()


def paths_in(checkpoint):
    with np.load(checkpoint) as arrays:
        return json.loads(arrays["settings"].tobytes())["source"]["paths"]


def test_a_full_path_that_version_2_used_to_store_is_followed_and_never_saved_again(monkeypatch):
    os.mkdir("secret"), shutil.move("names", "secret/list")
    with monkeypatch.context() as old:
        paths = ["../gone/list", Path("secret/list").absolute().as_posix()]
        old.setattr(SourceFile, "as_settings", lambda *_: {"paths": paths, "encoding": None})
        train("secret/list")
    assert len(set(novel()) - set(NAMES)) == 20
    os.mkdir("out"), mm.load("m.npz").save("out/m.npz")
    assert paths_in("out/m.npz") == ["list"]


def test_novel_refuses_a_training_file_that_has_changed():
    train()
    Path("names").write_text("\r\n".join(NAMES).upper(), newline="")  # the same names
    assert novel()
    Path("names").write_text("\n".join(NAMES[:-1]))
    with pytest.raises(mg.InputError, match="has changed"):
        novel()
    assert mm.sample(mm.load("m.npz"))


@pytest.mark.parametrize(
    ("file", "loss"), [("names.csv", 1.8428307), ("pairs.tsv", 1.7641430), ("text.txt", 1.8959687)]
)
def test_a_run_of_version_1_resumes_to_the_loss_that_version_reached(file, loss):
    """Version 0.1.0 wrote these at step 13 of 20. It took the first row of both tables for a header."""
    shutil.copyfile((VERSION_1 / file).with_suffix(".npz"), "m.npz")
    mm.train(VERSION_1 / file, "m.npz", resume=True)
    assert mm.load("m.npz").history[-1] == (20, pytest.approx(loss, abs=1e-5))


def test_novel_with_version_1_needs_no_training_file():
    shutil.copyfile(VERSION_1 / "names.npz", "m.npz")
    known = set((VERSION_1 / "names.csv").read_text().split()[1:16])
    assert known & set(mm.sample(mm.load("m.npz"), 200, rng=np.random.default_rng(0)))
    assert not known & set(novel())
    mm.train(VERSION_1 / "names.csv", "m.npz", resume=True)
    assert mm.load("m.npz").seen is None and not known & set(novel(training_file=VERSION_1 / "names.csv"))


def test_a_rename_that_is_refused_is_tried_ten_times():
    with patch("os.replace", side_effect=[*9 * [PermissionError], None]) as replace, patch("time.sleep"):
        files._rename(Path("a"), Path("b"))
        assert replace.call_count == 10
        replace.side_effect = PermissionError
        with pytest.raises(PermissionError):
            files._rename(Path("a"), Path("b"))
        assert replace.call_count == 20
