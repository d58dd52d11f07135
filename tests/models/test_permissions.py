import numpy as np

from minigrad_models.archive import write_npz


def test_saving_again_keeps_a_private_file_private(tmp_path):
    path = tmp_path / "model.npz"
    write_npz(path, {"p0": np.zeros(1)})
    path.chmod(0o600)
    mode = path.stat().st_mode
    write_npz(path, {"p0": np.ones(1)})
    assert path.stat().st_mode == mode
