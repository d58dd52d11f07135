"""Every planted bug in every course style. The figures in docs/check.md come from the thorough profile of this."""

from itertools import groupby

from minigrad.testing import diagnose
from tests.testing.learners.specimens import STYLES, listed_bugs, repaired, source, unlisted_bugs

CELLS = ("rnn", "lstm")


def sample(bugs, per_cause):
    """Evenly spaced variants of each cause, with the styles and dtypes taking turns. `thorough` runs all of them."""
    for cell in CELLS:
        for turn, style in enumerate(STYLES):
            for _, group in groupby(sorted(bugs(style, cell), key=lambda b: b.cause or ""), lambda bug: bug.cause):
                variants = list(group)
                stride = len(STYLES) * -(-len(variants) // per_cause)
                for k, bug in enumerate(variants):
                    for dtype in ("float64", "float32"):
                        yield (style, cell, bug, dtype), k % stride == turn * stride // 3 and dtype[-1] == "42"[k % 2]


def pytest_generate_tests(metafunc):
    if "bug" in metafunc.fixturenames:
        everything = metafunc.config.getoption("--hypothesis-profile") == "thorough"
        cases = [*sample(listed_bugs, 2), *sample(unlisted_bugs, 3)]
        metafunc.parametrize("style, cell, bug, dtype", [case for case, quick in cases if quick or everything], ids=str)


def test_a_bug_is_found_and_named_only_if_listed(request, tmp_path, is_thorough, style, cell, bug, dtype):
    """The thorough profile runs the whole checker, and tries its repair. The sample leaves out the slow searches."""
    for shortcut in () if is_thorough else ("no_repairs", "short_searches"):
        request.getfixturevalue(shortcut)
    path, text = tmp_path / "mine.py", source(style, cell, bug, dtype=dtype)
    path.write_text(text, encoding="utf-8")
    (result,) = diagnose(path).checks
    assert (result.ok, result.cause, result.causes) == (False, bug.cause, [bug.cause] if bug.cause else [])
    assert f"Cause: {bug.cause or 'unknown'}" in str(result)
    request.node.user_properties.append(("repaired", bool(result.changes)))
    if result.changes:
        path.write_text(repaired(text, result), encoding="utf-8")
        assert diagnose(path).ok
