// What the sections share: the data, number formats, controls and the look of a chart.
// Names and tokens may hold any text. They reach the page only through textContent, or through `literal`.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent); // null stands for NaN or infinity
const T = data.losses.length;
const isText = data.tokens.length > 0;
const byId = (id) => document.getElementById(id);
const range = (n) => Array.from({ length: n }, (_, i) => i);
const sum = (xs) => xs.reduce((total, x) => total + (x ?? NaN), 0);
const largest = (xs) => xs.reduce((best, x) => (x > best ? x : best), 0);
const say = (id, text) => (byId(id).textContent = text);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function number(x) {
  if (!Number.isFinite(x)) return "not finite";
  if (x === 0) return "0";
  const plain = Math.abs(x) >= 1e-3 && Math.abs(x) < 999.5;
  return (plain ? x.toPrecision(3) : x.toExponential(2).replace("+", "")).replaceAll("-", "−");
}
const degrees = (x) => `${(x ?? NaN).toFixed(1)}°`;
const percent = (x) => `${(100 * (x ?? NaN)).toFixed(1)}%`;
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** Token i with its white space and control characters made visible; or, with no text, the step's number. */
function token(i) {
  if (!isText) return String(i);
  const signs = { " ": "␣", "\n": "↵", "\t": "⇥" };
  const code = (c) => `U+${c.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  return data.tokens[i].replace(/[\p{Cc}\p{Cf}\p{Z}]/gu, (c) => signs[c] ?? code(c));
}

/** Text that Plotly, which reads some HTML tags, will show as it is. */
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const elementName = (weight) => weight.name + (weight.element.length ? `[${weight.element.join(", ")}]` : "");

function slider(id, stops, start, onChange) {
  Object.assign(byId(id), { min: 0, max: stops.length - 1, value: start, oninput: onChange });
}

function menu(id, items, start, onChange) {
  byId(id).append(...items.map((item, i) => new Option(item.name, i)));
  Object.assign(byId(id), { value: start, onchange: onChange });
}

/** A menu of the weights, starting at the recurrent one where its name gives it away. */
function weightMenu(id, onChange) {
  menu(
    id,
    data.weights,
    Math.max(
      0,
      data.weights.findIndex((w) => /(Wh|Waa|U)$/.test(w.name)),
    ),
    onChange,
  );
}

function tokenButtons(id, n, onPick) {
  return range(n).map((i) => {
    const properties = { type: "button", textContent: token(i), onclick: () => onPick(i) };
    return byId(id).appendChild(Object.assign(document.createElement("button"), properties));
  });
}

function axis(title, more = {}) {
  const lines = { gridcolor: "#e9ecf0", zerolinecolor: "#aab3bf" };
  return {
    title: { text: title, standoff: 8 },
    fixedrange: true,
    automargin: true,
    exponentformat: "power",
    ...lines,
    ...more,
  };
}

/** An axis of steps. It shows the tokens read where they have room, and whole numbers otherwise. */
function stepAxis(title, chartId, more = {}) {
  const widest = largest(range(T).map((t) => token(t).length));
  const common = { range: [-0.5, T - 0.5], showgrid: false, zeroline: false, ...more };
  if (!isText || !chartId || T * (4 + 9 * widest) > byId(chartId).clientWidth - 140) {
    return axis(title, { dtick: T <= 10 ? 1 : undefined, ...common });
  }
  const ticks = { tickvals: range(T), ticktext: range(T).map((t) => literal(token(t))), tickangle: 0 };
  return axis(`${title}, by what it reads`, { ...ticks, ...common });
}

function verticalLine(x) {
  const line = { color: colour("ink"), width: 1.5, dash: "dot" };
  return { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line };
}

function plot(id, traces, layout) {
  const look = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 13, color: colour("ink") },
    margin: { l: 10, r: 10, t: traces[0].name ? 52 : 10, b: 10 }, // room for a legend that wraps
    legend: {
      orientation: "h",
      x: 0,
      y: 1.01,
      font: { size: 12 },
      yanchor: "bottom",
      itemclick: false,
      itemdoubleclick: false,
    },
    dragmode: false, // a finger on a chart scrolls the page
  };
  Plotly.react(id, traces, { ...look, ...layout }, { displayModeBar: false, responsive: true });
}

byId("no-weights").hidden = data.weights.length > 0;
for (const part of document.querySelectorAll(".needs-weights")) part.hidden = data.weights.length === 0;
