"""The page's controls, words and layout in a real browser."""

import re

import numpy as np
import pytest

import minigrad as mg
from minigrad.explain import Labels, examples, trace
from minigrad.explain.page import render
from tests.explain.cases import CASES, T, built_in, traced, weighted
from tests.explain.test_numbers_on_screen import numbers

TOKENS = ["</script>", "한", "<b>x</b>", "&lt;", " ", "$data", "<!--"]
ABOUT = "</p><script>document.title = 'taken'</script> 안녕 $style"

# What each picture and readout holds now. For a chart, that is what Plotly drew and not what it was given.
VIEWS = """() => {
    const look = (mark) => ["d", "href", "transform", "style"].map((name) => mark.getAttribute(name));
    const drawn = (chart) => [...chart.querySelectorAll(".trace path, image, .shapelayer path")].map(look).join();
    const views = [...document.querySelectorAll(".chart, .readout, .chain svg, .worked, .matrices, #shades")];
    return Object.fromEntries(views.map((view) => [view.id, view.matches(".chart") ? drawn(view) : view.innerHTML]));
}"""


@pytest.fixture(scope="module")
def page(open_page):
    with open_page(traced(CASES["lstm_cell"], labels=Labels(ABOUT, TOKENS)).html()) as page:
        yield page


TOY = {"toy-chain", "toy-lines"}
SUM = {"running-sum", "running-chart"}
STEP = {"model-chain", "worksheet", *SUM}
PATH = {"triangle-chart", "path-chain", "path-readout"}
CUT = {"triangle-chart", "turn-chart", "triangle-readout", "shades"}
DESCENT = {"descent-lines", "descent-readout", "descent-chart"}
CONTROLS = {
    "toy-next": (("click",), TOY),
    "toy-previous": (("click",), TOY),
    "toy-skip": (("click",), TOY),
    "toy-position": (("press", "ArrowRight"), TOY),
    "toy-Wh": (("fill", "2"), {*TOY, *DESCENT, "toy-product", "toy-check"}),
    "net-steep": (("click",), {*TOY, *DESCENT, "toy-product", "toy-check"}),
    "update-once": (("click",), DESCENT),
    "update-none": (("click",), DESCENT),
    "rate": (("fill", "0.01"), DESCENT),
    "small-next": (("click",), {"small-lines"}),
    "model-next": (("press", "ArrowLeft"), STEP),
    "model-previous": (("click",), STEP),
    "model-skip": (("click",), STEP),
    "model-position": (("press", "ArrowRight"), STEP),
    "model-chain .step >> nth=1": (("click",), STEP),
    "unit0": (("select_option", "7"), {"model-chain", "worksheet", "path-readout"}),
    "unit1": (("select_option", "7"), {"worksheet"}),
    "step-weight": (("select_option", "2"), SUM),
    "triangle-weight": (("select_option", "0"), {*PATH, "turn-chart", "triangle-readout"}),
    "path-loss": (("select_option", "4"), PATH),
    "path-step": (("select_option", "1"), PATH),
    "cut": (("select_option", "1"), CUT),
    "length": (("press", "ArrowRight"), CUT),
    "link-cut": (("select_option", "1"), CUT),
    "link-length": (("press", "ArrowRight"), CUT),
    "shades button >> nth=3": (("click",), {"shades", "influence-readout", "picture-chart"}),
    "shades button >> nth=2": (("press", "ArrowLeft"), set()),
    "picture": (("select_option", "4"), {"picture-chart"}),
    "scale": (("press", "ArrowRight"), {"decay-chart", "decay-readout"}),
    "bias": (("press", "ArrowLeft"), {"decay-chart", "decay-readout"}),
    "limit": (("press", "ArrowLeft"), {"plane-chart", "clip-chart", "clip-readout"}),
}
START = {
    "toy": 4,
    "updates": 1,
    "triangleWeight": 1,
    "model": T + 2,
    "unit0": 0,
    "unit1": 1,
    "pathLoss": 5,
    "pathStep": 0,
    "cut": 0,
    "length": 3,
}


@pytest.mark.parametrize("name", CONTROLS)
def test_a_control_changes_what_it_should_and_nothing_else(page, name):
    (action, *arguments), expected = CONTROLS[name]
    page.evaluate("change", START)
    before = page.evaluate(VIEWS)
    getattr(page.locator(f"#{name}"), action)(*arguments)
    changed = {view for view, now in page.evaluate(VIEWS).items() if now != before[view]}
    if expected == CUT:  # whether these change depends on the link that they describe
        changed -= {"influence-readout", "path-readout"}
    assert changed == expected


def test_the_focus_stays_at_either_end_of_a_pass(page):
    page.fill("#model-position", "1")
    page.focus("#model-previous")
    for key in "Enter", "Enter", "ArrowRight":
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.id") == "model-previous"
    assert page.text_content("#model-player output") == "Forward, step 1"


def test_the_arrow_keys_work_after_a_click_or_a_scroll(page):
    page.fill("#model-position", "0")
    page.click("#model-chain .step >> nth=2")
    page.keyboard.press("ArrowRight")
    page.focus("#unit1")
    page.keyboard.press("ArrowRight")
    assert page.text_content("#model-player output") == "Forward, step 4"
    page.evaluate("change({ toy: 0 }); byId('one-unit').scrollIntoView()")
    page.keyboard.press("ArrowRight")
    assert page.text_content("#toy-player output") == "Forward, step 1"


def test_both_clipped_arrows_can_be_seen_at_first(open_page):
    with open_page(examples.trace_own_text("hello world").html()) as page:
        widths = [line.bounding_box()["width"] for line in page.locator("#plane-chart .trace .js-line").all()]
        assert len(widths) == 3 and min(widths) > 40


@pytest.mark.parametrize("width", [360, 1200])
def test_a_long_chain_keeps_its_names_and_a_long_path_both_its_ends_in_view(open_page, width):
    with open_page(traced(built_in(mg.lstm_cell, T=66)).html(), width) as page:
        page.evaluate("change({ model: 40, pathLoss: 65, pathStep: 1 })")
        ends = [page.locator(f"#path-chain text:text-is('step {t}')") for t in (1, 65)]
        for text in *ends, *page.locator("#model-chain .rail-names text").all():
            assert 0 < text.bounding_box()["x"] < width - 40
        page.fill("#length", "63")
        assert page.text_content("#triangle .length-value") == "64 steps"


def test_a_path_of_one_step_and_a_weight_that_gets_nothing_are_put_in_plain_words(open_page):
    cell, (h, c), *rest = CASES["lstm_cell"]
    with open_page(traced((cell, (0 * h, 0 * c), *rest)).html()) as page:
        page.evaluate("change({ pathLoss: 1, pathStep: 0, triangleWeight: 1 })")
        words = page.text_content("#path-readout")
        assert "is its forget gate, 0." in words and "Wh multiplies h_prev, which is 0 at step 0" in words


def test_play_runs_to_the_end_and_stops(page):
    page.fill("#toy-position", "4")
    page.click("#toy-play")
    page.wait_for_selector("#toy-play:text('Play')")
    assert page.text_content("#toy-player output") == "Backward, step 0"


def test_a_click_on_a_square_lights_its_path(page):
    area = page.locator("#triangle-chart .nsewdrag")
    box = area.bounding_box()
    area.click(position={"x": box["width"] * 1.5 / T, "y": box["height"] * 3.5 / T}, force=True)
    page.wait_for_function("view.pathLoss === 3")
    assert page.locator("#path-chain .now rect + text").all_text_contents() == ["step 1", "step 2", "step 3"]


def test_text_stays_text(page):
    visible = [token.replace(" ", "␣") for token in TOKENS]
    assert page.title() == "Backprop through time"
    assert page.text_content("#about") == ABOUT
    assert page.locator("#shades button").all_text_contents() == visible
    assert page.locator("#triangle-chart .xtick text").all_text_contents() == visible[:-1]
    assert page.locator("#triangle-chart .ytick text").all_text_contents() in (visible[1:], visible[:0:-1])


def test_every_axis_is_labelled(page):
    for chart in page.locator(".chart").all():
        assert chart.locator(".xtitle").text_content() and chart.locator(".ytitle").text_content()


def test_the_words_on_vanishing_follow_the_sliders(page):
    for scale, bias, fate in ("3", "2", "vanishes"), ("10", "2", "explodes"), ("3", "6", "holds"):
        page.fill("#scale", scale)
        page.fill("#bias", bias)
        assert f"{fate} in the LSTM" in page.text_content("#decay-readout")


def test_the_clipping_limit_passes_the_norm(page):
    page.press("#limit", "End")
    assert page.text_content("#clip-readout").count("turns by 0.0° and keeps 100.0%") == 2


def test_a_dark_screen_gets_dark_charts(page):
    page.emulate_media(color_scheme="dark")
    page.wait_for_function("byId('decay-chart').layout.paper_bgcolor !== '#ffffff'")
    assert max(numbers(page.evaluate("getComputedStyle(document.body).backgroundColor"))) < 50
    page.emulate_media(color_scheme="light")


def test_the_default_page_shows_its_point_on_a_projector(open_page):
    with open_page(render(*[result.run for result in examples.trace_agreement()]), 1920, 950) as page:
        controls, chart = (page.locator(name).bounding_box() for name in ("#model-player", "#running-chart"))
        assert chart["y"] + chart["height"] - controls["y"] < 950 and controls["width"] > 1700
        assert numbers(page.text_content("#triangle-readout").split("turns the gradient by")[1])[0] > 45
        for subject in "keys", "key":
            page.click(f"#influence .runs button:has-text('the {subject} by')")
            assert f"strongest link to an earlier step is to step 1 (“{subject}”)" in page.inner_text("#influence")
            for length, verdict in (4, "loses"), (5, "keeps"):
                page.fill("#link-length", str(length - 1))
                assert f"This cut {verdict} it" in page.text_content("#influence-readout")


@pytest.mark.parametrize("w", [1e-30, 1e30])
def test_this_models_curve_stays_on_its_chart(open_page, w):
    with open_page(traced((*CASES["scalar"][:3], [w], lambda y, t: y)).html()) as page:
        low, high = page.evaluate("byId('decay-chart').layout.yaxis.range")
        powers = page.evaluate("byId('decay-chart').data.at(-1).y")
        np.testing.assert_allclose(powers, np.log10(w) * np.arange(T), atol=1e-4)
        assert low < min(powers) and max(powers) < high


def test_an_overflow_is_shown_as_one(open_page):
    with np.errstate(all="ignore"):
        result = traced((*CASES["scalar"][:3], [1e100], lambda y, t: y))
    with open_page(result.html()) as page:
        page.press("#model-position", "End")
        assert page.text_content("#sum-after") == "∞"
        assert page.locator("#shades .overflowed").count() == 2
        assert "pink square" in page.text_content("#triangle-readout")
        assert "2 steps where the gradient is not finite" in page.text_content("#decay-readout")


ODD = {
    "token ids and one loss": lambda: traced(CASES["token_ids"]),
    "a growing state": lambda: traced(CASES["growing"]),
    "one step": lambda: traced(built_in(mg.gru_cell, T=1)),
    "a broadcast state": lambda: traced((mg.rnn_cell, np.zeros(4), *CASES["rnn_cell"][2:])),
    "a dataclass": lambda: traced(CASES["in_a_dataclass"]),
    "no floats": lambda: trace(lambda h, x: (h, x), None, np.ones((1, 3), int), step_loss=weighted),
    "no loss": lambda: traced((*CASES["scalar"][:-1], lambda y, t: 0)),
}


@pytest.mark.parametrize("name", ODD)
def test_any_trace_makes_a_page_that_fits_a_phone(open_page, name):
    with open_page(ODD[name]().html(), width=360) as page:
        for key in "Home", "End":
            page.press("#model-position", key)
            assert not any(word in page.inner_text("main") for word in ("undefined", "NaN", "null", "false"))
            assert not re.search(r"\b([a-z]{3,}) \1\b|\b1 (steps|paths|factors)", page.inner_text("main"))
        assert page.text_content("#decay-readout")
        for area in page.locator(".chart:visible .nsewdrag").all():
            assert area.bounding_box()["width"] > 150


def test_a_notebook_shows_the_page_in_a_frame(open_page):
    with open_page("<!doctype html><meta charset='utf-8'>" + traced(CASES["nested"])._repr_html_()) as page:
        frame = page.frame_locator("iframe")
        frame.locator("#model-next").click()
        assert frame.locator("#model-player output").text_content() == "Forward, step 1"
        assert frame.locator(".js-plotly-plot").count() == 8
