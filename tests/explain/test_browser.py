"""The page in a real browser."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import minigrad as mg
from minigrad.explain import Labels, trace
from tests.explain.cases import CASES, T, built_in, traced, weighted

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
TOKENS = ["</script>", "한", "<b>x</b>", "&lt;", " ", "$data", "<!--"]
ABOUT = "</p><script>document.title = 'taken'</script> 안녕 $style"

# What each picture and readout holds now. For a chart, that is what Plotly drew and not what it was given.
VIEWS = """() => {
    const look = (mark) => ["d", "href", "transform", "style"].map((name) => mark.getAttribute(name));
    const drawn = (chart) => [...chart.querySelectorAll(".trace path, image, .shapelayer path")].map(look).join();
    const views = [...document.querySelectorAll(".chart, .readout, #network, #equations, #shades")];
    return Object.fromEntries(views.map((view) => [view.id, view.matches(".chart") ? drawn(view) : view.innerHTML]));
}"""


@pytest.fixture(scope="module")
def open_page(tmp_path_factory):
    """Opens a document, and fails if it logs anything, asks for anything else, or is wider than the screen."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    path = tmp_path_factory.mktemp("browser") / "page.html"

    @contextmanager
    def opened(document, width=1200):
        path.write_text(document, encoding="utf-8")
        page, noise, requests = context.new_page(), [], []
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(error.message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert noise == []
        assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [path.as_uri()]
        page.close()

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as browser:
        context = browser.new_context(offline=True)
        context.set_default_timeout(120_000)  # the machine may be busy with other tests
        yield opened


@pytest.fixture(scope="module")
def page(open_page):
    with open_page(traced(CASES["lstm_cell"], labels=Labels(ABOUT, TOKENS)).html()) as page:
        yield page


STEP = {"network", "equations", "running-chart"}
TRIANGLE = {"triangle-chart", "turn-chart", "triangle-readout"}
CONTROLS = {
    "earlier": (lambda page: page.click("#earlier"), STEP),
    "later": (lambda page: page.click("#later"), STEP),
    "left key": (lambda page: page.press("#earlier", "ArrowLeft"), STEP),
    "right key": (lambda page: page.press("#earlier", "ArrowRight"), STEP),
    "a step": (lambda page: page.click("#steps button:nth-child(2)"), STEP),
    "step-weight": (lambda page: page.select_option("#step-weight", label="b"), STEP),
    "triangle-weight": (lambda page: page.select_option("#triangle-weight", label="Wx"), TRIANGLE),
    "cut": (lambda page: page.select_option("#cut", "blocks"), TRIANGLE),
    "length": (lambda page: page.press("#length", "ArrowRight"), TRIANGLE),
    "scale": (lambda page: page.press("#scale", "ArrowRight"), {"decay-chart", "decay-readout"}),
    "bias": (lambda page: page.press("#bias", "ArrowLeft"), {"decay-chart", "decay-readout"}),
    "limit": (lambda page: page.press("#limit", "ArrowLeft"), {"plane-chart", "clip-chart", "clip-readout"}),
    "a token": (lambda page: page.click("#shades button:nth-child(4)"), {"shades", "influence-readout", "gate-chart"}),
    "gate": (lambda page: page.select_option("#gate", label="state c"), {"gate-chart"}),
}


@pytest.mark.parametrize("name", CONTROLS)
def test_a_control_changes_what_it_should_and_nothing_else(page, name):
    act, expected = CONTROLS[name]
    page.click("#steps button:nth-child(4)")
    before = page.evaluate(VIEWS)
    act(page)
    changed = {view for view, now in page.evaluate(VIEWS).items() if now != before[view]}
    assert changed == expected


def test_every_control_is_tested(page):
    ids = page.eval_on_selector_all("main :is(button, input, select)[id]", "all => all.map((e) => e.id)")
    assert len(ids) > 5 and set(ids) <= set(CONTROLS)


def test_the_numbers_shown_are_the_gradients(page):
    def shown(selector):
        return float(page.text_content(selector).replace("−", "-"))

    triangle = traced(CASES["lstm_cell"]).contributions(2)
    page.select_option("#step-weight", label="b")
    element = int(page.text_content("#element")[2:-1])
    for k in 3, 0:
        page.click(f"#steps button:nth-child({k + 1})")
        assert shown("#sum-after") == pytest.approx(triangle[:, k:, element].sum(), rel=5e-3)
    assert page.is_disabled("#earlier")
    page.select_option("#triangle-weight", label="b")
    page.fill("#length", "1")
    t, k = np.indices((T, T))
    for cut, kept in {"window": t - k < 2, "blocks": t // 2 == k // 2}.items():
        page.select_option("#cut", cut)
        said = page.text_content("#triangle-readout").split("kept add up to ")[1].split(". ")[0]
        assert float(said.replace("−", "-")) == pytest.approx(triangle[kept][:, element].sum(), rel=5e-3)


def test_text_stays_text(page):
    visible = [token.replace(" ", "␣") for token in TOKENS]
    assert page.title() == "Backprop through time"
    assert page.text_content("#about") == ABOUT
    assert page.locator("#shades button").all_text_contents() == visible
    assert page.locator("#gate-chart .xtick text").all_text_contents() == visible[:-1]


def test_every_axis_is_labelled(page):
    for chart in page.locator(".chart").all():
        assert chart.locator(".xtitle").text_content() and chart.locator(".ytitle").text_content()


ODD = {
    "token ids and one loss": lambda: traced(CASES["token_ids"]),
    "a growing state": lambda: traced(CASES["growing"]),
    "one step": lambda: traced(built_in(mg.gru_cell, T=1)),
    "no weights or state": lambda: trace(lambda h, x: (h, x), None, np.ones((1, 3)), step_loss=weighted),
    "no loss": lambda: traced((*CASES["scalar"][:-1], lambda y, t: 0)),
    "overflow": lambda: traced((*CASES["scalar"][:3], [1e200], weighted)),
}


@pytest.mark.parametrize("name", ODD)
def test_any_trace_makes_a_page_that_fits_a_phone(open_page, name):
    with np.errstate(all="ignore"):
        result = ODD[name]()
    with open_page(result.html(), width=360) as page:
        page.keyboard.press("ArrowLeft")
        assert page.text_content("#influence-readout")  # the last section is drawn last
        assert "undefined" not in page.inner_text("main")
        for area in page.locator(".chart:visible .nsewdrag").all():
            assert area.bounding_box()["width"] > 150


def test_a_notebook_shows_the_page_in_a_frame(open_page):
    with open_page("<!doctype html><meta charset='utf-8'>" + traced(CASES["nested"])._repr_html_()) as page:
        frame = page.frame_locator("iframe")
        frame.locator("#earlier").click()
        assert frame.locator("#step").text_content() == f"t = {T - 2}"
        assert frame.locator(".js-plotly-plot").count() == 7
