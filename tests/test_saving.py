import os

import numpy as np
import pytest

import minigrad as mg


def test_a_nest_comes_back_as_it_was(tmp_path):
    nest = {
        "lstm": [np.ones((2, 3), np.float32).T, (np.arange(3), None, np.array(True))],
        "lstm/0": np.zeros(0),
        "file": {0: np.ones(1), "0": np.ones(2), "../이름": np.array(["a"])},
        "__nest__": np.ones(4),
        "plain": [1, 0.1, "text", True, np.inf, {}, ()],
    }
    mg.save(tmp_path / "model", nest)
    assert repr(mg.load(tmp_path / "model")) == repr(nest)
    with np.load(tmp_path / "model") as archive:
        assert archive["lstm/1/0"].tolist() == [0, 1, 2]


def test_training_goes_on_from_saved_weights_and_state(tmp_path):
    w, adam = np.ones(2), mg.Adam(0.1)
    params, state = adam.step([w, w], [w, 2 * w], adam.init([w, w]))
    mg.save(tmp_path / "run.npz", (params, state, mg.tensor([1.0, -9.0], requires_grad=True)))
    loaded_params, loaded_state, g = mg.load(tmp_path / "run.npz")
    np.testing.assert_equal(adam.step(loaded_params, [g, w], loaded_state), adam.step(params, [g, w], state))


def test_a_failed_or_interrupted_save_keeps_the_old_file(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    path = tmp_path / "w.npz"
    mg.save(path, np.ones(2))
    with pytest.raises(TypeError, match=r"nest\['f'\]\[0\] without pickle"):
        mg.save(path, {"f": [print]})
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        mg.save(path, np.zeros(2))
    assert mg.load(path).tolist() == [1, 1] and list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "w.npz").touch(0o600)
    mg.save(path, np.ones(2))
    assert path.stat().st_mode & 0o777 == 0o600


def test_other_files(tmp_path):
    path = tmp_path / "w.npz"
    np.savez(path, w=np.ones(2))
    np.testing.assert_equal(mg.load(path), {"w": np.ones(2)})
    whole = path.read_bytes()
    np.savez(path, w=np.array([print]))
    for contents in b"", b"text", whole[:-9], whole[:150] + b"?" + whole[151:], path.read_bytes():
        path.write_bytes(contents)
        with pytest.raises(mg.InputError, match=r"w\.npz is not an \.npz file of plain arrays"):
            mg.load(path)
