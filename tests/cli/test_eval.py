import json
import math

import pytest

from minigrad_models.demo import GENERA
from tests.cli.running import refused, run
from tests.models.test_training import VERSION_1


def test_names():
    score = json.loads(run("eval", VERSION_1, GENERA, "--json").stdout)
    assert score.keys() == {"loss", "perplexity", "tokens", "unknown"}
    assert score["tokens"] == len(GENERA.read_text(encoding="utf-8")) and score["unknown"] == 0
    assert score["perplexity"] == pytest.approx(math.exp(score["loss"]))


def test_options_given_anew():
    folded, kept = (
        json.loads(run("eval", VERSION_1, GENERA, "--json", o).stdout) for o in ("--fold-case", "--keep-case")
    )
    assert kept["unknown"] == len(GENERA.read_text(encoding="utf-8").split()) and kept["loss"] > folded["loss"]
    assert "--task names" in refused("eval", VERSION_1, GENERA, "--task", "words")
