import pytest

from minigrad_models.demo import GENERA
from tests.cli.running import refused, run
from tests.models.test_training import VERSION_1


def names(*options):
    return run("sample", VERSION_1, *options).stdout.splitlines()


def test_names():
    assert names("--seed", 1) == names("--seed", 1) != names("--seed", 2)
    assert names() != names()
    assert len(found := names("-n", 600)) == 600 and all(map(str.isalpha, found))
    assert all(name.startswith("ty") for name in names("--prefix", "Ty"))
    assert len(set(names("--top-k", 1) + names("--temperature", 0))) == 1


def test_novel_with_a_training_file_that_has_moved(tmp_path):
    (tmp_path / "a").write_bytes(GENERA.read_bytes())
    run("train", tmp_path / "a", "-o", tmp_path / "m", "--steps", 5, "--hidden-size", 8)
    (tmp_path / "a").rename(tmp_path / "b")
    assert "--training-file" in refused("sample", tmp_path / "m", "--novel")
    assert len(run("sample", tmp_path / "m", "--novel", "--training-file", tmp_path / "b").stdout.split()) == 10


def test_running_text(tmp_path):
    for task, count in [("text", len), ("words", lambda text: len(text.split()) + text.count("\n"))]:
        run("train", GENERA, "-o", tmp_path / task, "--task", task, "--steps", 5, "--hidden-size", 8)
        text = run("sample", tmp_path / task, "-n", 40, "--prefix", "Zuul").stdout.removesuffix("\n")
        assert text.startswith("Zuul") and count(text) == count("Zuul") + 40
        assert "--novel is for" in refused("sample", tmp_path / task, "--novel")
    assert "words that the model does not know: 'Rex'" in refused("sample", tmp_path / "words", "--prefix", "Zuul Rex")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([VERSION_1, "--prefix", "té\x1b"], r"does not know: 'é', '\x1b'"),
        ([VERSION_1, "--temperature", "-1"], "temperature"),
        (["missing.npz"], "missing.npz: No such file"),
        ([GENERA], "is not a checkpoint"),
    ],
)
def test_bad_input(args, message):
    assert message in refused("sample", *args)
