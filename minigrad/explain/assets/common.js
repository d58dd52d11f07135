// What the sections share: the reader's choices, words for numbers and steps, and controls.
// Names and tokens may hold any text. They reach the page only as text nodes, or through `literal` in charts.js.
"use strict";

const byId = (id) => document.getElementById(id);
const range = (n) => Array.from({ length: n }, (_, i) => i);
const sum = (xs) => xs.reduce((total, x) => total + x, 0);
const largest = (xs) => xs.reduce((best, x) => (Number.isFinite(x) && x > best ? x : best), 0);
const say = (id, ...sentences) => (byId(id).textContent = sentences.filter(Boolean).join(" "));

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The reader's choices. A control changes one, and every drawing that watches it is made again.

const view = { run: 0 };
const watchers = [];
const run = () => data.runs[view.run];
const T = run().losses.length;
const isText = run().tokens.length > 0;

/** Draw now, and again whenever one of `keys`, the run or the screen changes. */
function watch(keys, draw) {
  watchers.push({ keys: [...keys, "run", "screen"], draw });
  draw();
}

function change(choices) {
  Object.assign(view, choices);
  for (const { keys, draw } of watchers) if (keys.some((key) => key in choices)) draw();
}

function bind(control, key) {
  control.oninput = () => change({ [key]: Number(control.value) });
  watch([key], () => (control.value = view[key]));
}

/** A menu whose position is view[key]. `names()` is asked again when one of `keys` changes. */
function menu(id, key, names, keys = []) {
  watch(keys, () => {
    byId(id).replaceChildren(...names().map((name, i) => new Option(name, i)));
    byId(id).value = view[key];
  });
  bind(byId(id), key);
}

function slider(control, key, stops) {
  bind(Object.assign(control, { min: 0, max: stops - 1 }), key);
}

/** A field for a number that `read()` finds in view[key]. `choices(x)` is the change that a valid entry makes. */
function numberField(input, key, read, choices) {
  input.title = `A number from ${number(Number(input.min))} to ${input.max}`;
  input.oninput = () => input.checkValidity() && change(choices(input.valueAsNumber));
  watch([key], () => input.valueAsNumber !== read() && (input.value = read())); // or "1." would become "1"
}

// Words

function number(x, digits = 3) {
  if (x === null || x === undefined) return "–";
  if (!Number.isFinite(x)) return x > 0 ? "∞" : x < 0 ? "−∞" : "NaN";
  const rounded = Number(x.toPrecision(digits));
  const isPlain = rounded === 0 || (Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 1e4);
  return (isPlain ? String(rounded) : rounded.toExponential().replace("+", "")).replaceAll("-", "−");
}
const operand = (x, digits = 4) => (x < 0 ? `(${number(x, digits)})` : number(x, digits));
const degrees = (x) => `${x.toFixed(1)}°`;
const percent = (x) => (Number.isFinite(x) ? `${(100 * x).toFixed(1)}%` : number(x));
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const listed = (items) => new Intl.ListFormat("en-GB").format(items);
const shortened = (text, n) => ([...text].length > n ? [...text].slice(0, n - 1).join("") + "…" : text);
const indexed = (name, index) => name + (index.length ? `[${index.join(", ")}]` : "");

/** Text with its white space and control characters made visible. */
function visible(text) {
  const signs = { " ": "␣", "\n": "↵", "\t": "⇥" };
  const code = (c) => `U+${c.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  return text.replace(/[\p{Cc}\p{Cf}\p{Z}]/gu, (c) => signs[c] ?? code(c));
}
const token = (i) => (isText ? visible(run().tokens[i]) : String(i));
const stepName = (t) => (isText ? `step ${t} (“${token(t)}”)` : `step ${t}`);
const lossName = (t) => (isText && run().scored[t] ? `step ${t} (for “${token(t + 1)}”)` : `step ${t}`);

// Facts about the run

const firstFocus = run().focus ?? Math.max(0, run().scored.lastIndexOf(true));

/** The steps that the loss at step t reaches with a finite gradient, the strongest first. */
function strongestSteps(t) {
  const norms = run().influence[t];
  return range(t + 1)
    .filter((k) => norms[k] > 0 && norms[k] < Infinity)
    .sort((a, b) => norms[b] - norms[a]);
}

/** Whether a later loss reads the output of step k without going through the state, as attention does. */
const isReadLater = (k) => run().paths.dy.some((norms, t) => t > k && norms[k] !== 0);

/** The position of the weight with the most `merit`. Among equals, the recurrent one if its name gives it away. */
function firstWeight(merit) {
  const merits = run().weights.map((weight) => 2 * merit(weight) + /(Wh|Waa|U)$/.test(weight.name));
  return merits.indexOf(Math.max(...merits));
}

/** Why a gradient that has come as far as step k can leave nothing for `weight` there. */
function whyNothing({ name }, k) {
  const { cell, decoderStart, startsFromZero } = run();
  const stage = k < decoderStart ? "encoder" : "decoder";
  if (cell && /^(en|de)coder\./.test(name) && !name.startsWith(stage)) return `This step is the ${stage}’s.`;
  if (cell && name.endsWith("Wh") && k === 0 && startsFromZero)
    return "Wh multiplies h_prev, which is 0 at step 0, so no change to Wh could matter there.";
  const example = k === 0 && startsFromZero ? ", such as the first state" : "";
  return `A weight gets nothing from a step that does not use it, or that multiplies it by 0${example}.`;
}

// Truncation, which sections 5 and 6 share

const CUTS = [
  {
    key: "window",
    name: "a window behind each loss",
    keeps: (t, k, length) => t - k < length,
    words: (steps) =>
      `With a window, each loss goes back through ${steps} at most, counting its own. Every loss looks equally far ` +
      "back, but each needs a backward pass of its own.",
  },
  {
    key: "blocks",
    name: "blocks",
    keeps: (t, k, length) => k >= t - (t % length),
    words: (steps) =>
      `With blocks, the sequence is cut after every ${steps} and no gradient crosses a cut. One backward pass serves ` +
      "a whole block, so training usually does this. But a loss just after a cut cannot look back at all.",
  },
];
Object.assign(view, { cut: 0, length: Math.ceil(Math.min(T / 3, 6)) - 1 });
const cutLength = () => view.length + 1;
const isKept = (t, k) => CUTS[view.cut].keeps(t, k, cutLength());

function truncationControls(cutId, lengthId) {
  menu(cutId, "cut", () => CUTS.map((cut) => cut.name));
  slider(byId(lengthId), "length", T);
  const output = byId(lengthId).parentElement.querySelector("output");
  watch(["length"], () => (output.textContent = count(cutLength(), "step")));
}

// The page as a whole

for (const group of document.querySelectorAll(".runs")) {
  group.hidden = data.runs.length < 2;
  data.runs.forEach(({ tokens }, i) => {
    const button = element("button", { onclick: () => change({ run: i }) }, tokens.join(" "));
    group.append(button);
    watch([], () => button.setAttribute("aria-pressed", i === view.run));
  });
}
byId("no-weights").hidden = run().weights.length > 0;
for (const part of document.querySelectorAll(".needs-weights")) part.hidden = run().weights.length === 0;

view.screen = innerWidth;
addEventListener("resize", () => innerWidth !== view.screen && change({ screen: innerWidth }));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => change({ screen: innerWidth }));
