import os
import signal
import subprocess
import sys
import unicodedata
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pytest

import minigrad_models as mm
from minigrad.cli.main import main
from minigrad_models.demo import GENERA
from tests.cli.running import refused, run

SMALL = "--steps", 10, "--hidden-size", 8


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_progress_goes_to_standard_error(cell):
    result = run("train", GENERA, "-o", "model", "--cell", cell, *SMALL)
    assert result.stdout.startswith("model: validation loss") and result.stdout.count("\n") == 1
    assert cell.upper() in result.stderr and "validation" in result.stderr and "% new" in result.stderr
    assert len(run("sample", "model").stdout.split()) == 10


def test_a_spreadsheet_export_gives_the_same_model_as_a_clean_list():
    names = ["서연", "지우", "[bold]Zoë", "[/x]하은", "민서"]
    Path("clean.txt").write_text("\n".join(names) + "\n", encoding="utf-8")
    export = "Class of 2024;\r\n\r\nRank;NAME\r\n" + "".join(f'{i};" {name}"\r\n' for i, name in enumerate(names))
    Path("export.csv").write_bytes(unicodedata.normalize("NFD", export).encode("utf-16"))
    run("train", "clean.txt", "-o", "a.npz", *SMALL)
    run("train", "export.csv", "-o", "b.npz", "--column", "name", "--encoding", "utf-16", *SMALL)
    assert all(map(np.array_equal, mm.load("a.npz").latest.params, mm.load("b.npz").latest.params))
    assert run("eval", "b.npz", "export.csv", "--encoding", "utf-16").stdout == run("eval", "b.npz", "clean.txt").stdout


def test_no_file_is_replaced_unasked():
    Path("kept").write_text("anna\nbo\n", encoding="utf-8")
    assert "--overwrite" in refused("train", GENERA, "-o", "kept")
    assert "is not a checkpoint" in refused("train", GENERA, "-o", "kept", "--resume")
    assert "training file itself" in refused("train", "kept", "-o", "./kept", "--overwrite")
    assert "missing" in refused("train", "missing", "-o", "kept", "--overwrite")
    assert Path("kept").read_text(encoding="utf-8") == "anna\nbo\n"
    run("train", GENERA, "-o", "kept", "--overwrite", *SMALL)
    assert mm.load("kept").step == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "no/folder.npz"], "no/folder.npz: cannot be written"),
        (["-o", "."], "is a folder"),
        (["-o", "m.npz", "--resume"], "no m.npz to resume"),
        (["-o", "m.npz", "--steps", 0], "steps must be"),
        (["-o", "m.npz", "--seed", -1], "seed must be"),
        (["-o", "m.npz", "--learning-rate", "nan"], "learning rate must be"),
    ],
)
def test_bad_options_are_reported_before_training(options, message):
    assert message in refused("train", GENERA, *options)
    assert not list(Path().iterdir())


def test_a_separator_is_never_taken_for_the_name_of_a_file(monkeypatch):
    """Click does that only on Windows, and only to the arguments of the process."""
    Path("sums.txt").write_text("1+1*2\n2+2*4\n")
    arguments = ["train", "sums.txt", "-o", "m.npz", "--task", "pairs", "--separator", "*", *map(str, SMALL)]
    monkeypatch.setattr(sys, "argv", ["minigrad", *arguments])
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    main(standalone_mode=False)
    assert mm.load("m.npz").reading.separator == "*"


def test_untrained_weights_are_not_used_in_silence():
    with pytest.raises(KeyboardInterrupt):
        mm.train(GENERA, "m.npz", hidden_size=8, watch=lambda _: signal.raise_signal(signal.SIGINT))
    for command in ["sample", "m.npz"], ["eval", "m.npz", GENERA], ["explain", "--model", "m.npz", "--text", "rex"]:
        assert "untrained" in run(*command).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_saves_and_says_how_to_go_on():
    command = [sys.executable, "-c", "from minigrad.cli.main import main; main()", "train", GENERA, "-o", "m.npz"]
    options = ["--steps", "1000000", "--hidden-size", "8"]
    with subprocess.Popen(command + options, stderr=subprocess.PIPE, encoding="utf-8") as process:
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        message = process.stderr.read()
    assert process.returncode == 130 and "--resume" in message and "Traceback" not in message
    assert f"after step {mm.load('m.npz').step} " in message
