// The look of a chart.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const colourScale = (...names) => names.map((name, i) => [i / (names.length - 1), colour(name)]);
const fontSize = () => 0.8 * parseFloat(getComputedStyle(document.documentElement).fontSize);
const powerOfTen = (p) => (p === 0 ? "1" : `10<sup>${String(p).replace("-", "−")}</sup>`);

/** Text that Plotly, which reads some HTML tags, will show as it is. */
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function axis(title, more = {}) {
  const lines = { gridcolor: colour("grid"), zerolinecolor: colour("line") };
  const fixed = { fixedrange: true, automargin: true, exponentformat: "power" };
  return { title: { text: title, standoff: 8 }, ...fixed, ...lines, ...more };
}

/** An axis of `steps`, `pixels` long. Step t shows token t + shift. If not all fit, every few do, with their numbers. */
function stepAxis(title, pixels, { steps = range(T), shift = 0, downward = false } = {}) {
  const every = Math.ceil((steps.length * fontSize() * (isText ? 1.1 : 2)) / Math.max(pixels, 100));
  const tickvals = steps.filter((_, i) => i % every === 0);
  const text = (t) => (isText && every > 1 ? `${t} ` : "") + literal(shortened(token(isText ? t + shift : t), 10));
  const ends = [steps[0] - 0.5, steps.at(-1) + 0.5];
  const plain = { showgrid: false, zeroline: false };
  return axis(title, { range: downward ? ends.reverse() : ends, tickvals, ticktext: tickvals.map(text), ...plain });
}

function verticalLine(x, name = "ink") {
  return { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: colour(name), dash: "dot" } };
}

/** A line between the encoder's steps and the decoder's, if there are such. */
const encoderEnd = () => (run().decoderStart ? [verticalLine(run().decoderStart - 0.5, "third")] : []);

const colourBar = (text, more = {}) => ({ title: { text, side: "right" }, thickness: 10, outlinewidth: 0, ...more });

function plot(id, traces, layout) {
  const look = {
    font: { family: getComputedStyle(document.body).fontFamily, size: fontSize(), color: colour("ink") },
    paper_bgcolor: colour("paper"),
    plot_bgcolor: colour("paper"),
    hoverlabel: { bgcolor: colour("panel"), font: { color: colour("ink") } },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    dragmode: false, // a finger on a chart scrolls the page
  };
  Plotly.react(id, traces, { ...look, ...layout }, { displayModeBar: false, responsive: true });
}
