import pytest

import minigrad as mg
from tests.explain.cases import CASES, traced


def test_an_empty_file_and_an_earlier_page_are_replaced(tmp_path):
    (path := tmp_path / "page.html").touch()
    for name in "scalar", "rnn_cell":
        result = traced(CASES[name])
        result.save_html(str(path))
        assert path.read_bytes().startswith(result.html().encode())


NOT_OURS = {
    "someone's page": lambda ours: b"<!doctype html><p>my only copy",
    "an archive": lambda ours: b"PK\x03\x04\xff",
    "ours, edited": lambda ours: ours.replace(b"<h1>", b"<h1>Week 3: "),
    "ours, with notes after it": lambda ours: ours + b"<p>my notes",
    "ours, inside another": lambda ours: b"<p>my notes" + ours,
}


@pytest.mark.parametrize("name", NOT_OURS)
def test_no_other_file_is_replaced(tmp_path, name):
    result, path = traced(CASES["scalar"]), tmp_path / "page.html"
    result.save_html(path)
    path.write_bytes(before := NOT_OURS[name](path.read_bytes()))
    with pytest.raises(mg.InputError, match="is not a page as minigrad wrote it"):
        result.save_html(path)
    assert path.read_bytes() == before
