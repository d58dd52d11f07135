import re

from minigrad_models.demo import GENERA
from tests.cli.running import run


def test_the_routes_agree_and_the_names_are_new_and_plausible():
    result = run("demo")
    table, invented = result.stdout.split("Dinosaurs that are not on the list:")
    differences, unrolled, compiled = map(float, re.findall(r"\de[-+]\d+", table))
    assert 0 < differences < 1e-7 and max(unrolled, compiled) < 1e-12
    names = set(invented.split())
    assert len(names) == 12 and not names & set(GENERA.read_text(encoding="utf-8").split())
    assert any(name.endswith(("us", "ops", "or", "ia")) for name in names)
    assert "model-written" in result.stderr
