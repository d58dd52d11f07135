// The picture of an unrolled network, and the buttons that play its two passes.

const PITCH = 156; // from one step to the next
const BOX = 84; // the width of a step
const GAP = PITCH - BOX;
const RAIL = 36; // from one state's arrows to the next one's

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** An arrow is { look, text, size }. `look` is "idle", "forward", "loss" or "future", and `size` is from 0 to 1. */
function arrowShape({ look, text = "", size = 0 }, from, to, textAt) {
  const [[x0, y0], [x1, y1]] = look === "loss" || look === "future" ? [to, from] : [from, to];
  const [dx, dy] = [Math.sign(x1 - x0), Math.sign(y1 - y0)];
  const [x, y] = [x1 - 10 * dx, y1 - 10 * dy];
  const width = 1.5 + 5 * Math.sqrt(Number.isFinite(size) ? Math.min(size, 1) : 1);
  return shape(
    "g",
    { class: `arrow ${look}` },
    shape("path", { d: `M${x0} ${y0}L${x} ${y}`, "stroke-width": width }),
    shape("polygon", { points: `${x1},${y1} ${x + 6 * dy},${y + 6 * dx} ${x - 6 * dy},${y - 6 * dx}` }),
    shape("text", textAt, text),
  );
}

/** A line from the loss of step `from` over the chain, and down into each of the steps `to`. */
function jumpShape({ from, to }, y) {
  const middle = (t) => GAP + t * PITCH + BOX / 2;
  const branches = [from, ...to].map((t) => `M${middle(t)} ${y}v${t === from ? 10 : 34}`).join("");
  const line = shape("path", { d: `M${middle(from)} ${y}H${middle(Math.min(...to))}${branches}`, "stroke-width": 2 });
  const name = shape("text", { x: middle(from), y: y - 6, class: "end" }, "the jump");
  return shape("g", { class: "arrow loss jump" }, line, name);
}

/**
 * Draw `steps`, each { look, title, input, lines, loss, up }: its input below it, `lines` inside, and its loss above the
 * arrow `up`. Each of `rails` is { name, arrows }, with an arrow into each step and one out of the last. An arrow that
 * `restarts` does not come from the step before. The chain scrolls to the step `centre`, or without one shrinks to fit.
 */
function drawChain(id, { steps, rails, centre, decoderStart, jump, onPick }) {
  const top = 76 + (decoderStart ? 18 : 0) + (jump ? 24 : 0);
  const height = Math.max(60, RAIL * rails.length + 8);
  const [width, bottom] = [steps.length * PITCH + GAP, top + height];
  const margin = 4 + 10 * largest(rails.map(({ name }) => Math.min(name.length, 8))); // for the names of the rails
  const text = (x, y, words, look = "") => shape("text", { x, y, class: look }, words);
  const railY = (i) => top + height / 2 + 8 + RAIL * (i - (rails.length - 1) / 2);

  const drawnSteps = steps.map(({ look, title, input, lines, loss, up }, t) => {
    const x = GAP + t * PITCH + BOX / 2;
    const block = (words, middle, look) =>
      words.map((line, i) => text(x, middle + 4 + 16 * (i - (words.length - 1) / 2), line, i ? "" : look));
    const group = shape(
      "g",
      { class: `step ${look}` },
      shape("rect", { x: x - BOX / 2, y: top, width: BOX, height, rx: 8 }),
      ...block([title, ...lines], top + height / 2, "name"),
      ...block(loss ?? [], top - 56, ""),
      loss ? arrowShape(up, [x, top - 2], [x, top - 36], { x: x + 9, y: top - 15, class: "start" }) : "",
      arrowShape({ look: look === "idle" ? look : "forward" }, [x, bottom + 20], [x, bottom + 2], {}),
      text(x, bottom + 36, input, "name"),
    );
    group.onclick = () => onPick?.(t);
    return group;
  });
  const drawnRails = rails.map(({ arrows }, i) => {
    const drawn = arrows.map((arrow, t) => {
      const [start, end, y] = [t * PITCH + (arrow.restarts ? GAP / 2 + 4 : 2), t * PITCH + GAP - 2, railY(i)];
      return arrowShape(arrow, [start, y], [end, y], { x: (start + end) / 2, y: y - 9 });
    });
    return shape("g", { class: "rail" }, ...drawn);
  });
  const names = shape(
    "g",
    { class: "rail-names" },
    shape("rect", { x: -margin - 1, y: 0, width: margin + 1, height: bottom + 44 }),
    ...rails.map(({ name }, i) => text(-margin, railY(i) + 4, shortened(name, 8), "name start")),
  );
  const end = decoderStart * PITCH + GAP / 2;
  const stages = decoderStart
    ? [
        shape("path", { class: "divider", d: `M${end} 0V${top}M${end} ${bottom}v42` }),
        text(end - 44, 13, "← encoder", "stage"),
        text(end + 44, 13, "decoder →", "stage"),
      ]
    : [];

  const [svg, frame, wholeWidth] = [byId(id), byId(id).parentElement, width + margin + 16];
  svg.replaceChildren(...stages, jump ? jumpShape(jump, top - 84) : "", ...drawnRails, ...drawnSteps, names);
  svg.setAttribute("viewBox", `${-margin} 0 ${wholeWidth} ${bottom + 44}`);
  Object.assign(svg.style, { minWidth: centre === undefined ? 0 : `${width / 19}rem`, maxWidth: `${width / 13}rem` });
  frame.scrollLeft =
    ((margin + GAP + centre * PITCH + BOX / 2) / wholeWidth) * frame.scrollWidth - frame.clientWidth / 2;
  frame.onscroll = () =>
    names.setAttribute("transform", `translate(${(frame.scrollLeft / frame.scrollWidth) * wholeWidth || 0})`);
  frame.onscroll();
}

/** How many steps the chain `id` can show at a size that is easy to read. */
function stepsThatFit(id) {
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  return Math.floor(((byId(id).parentElement.clientWidth / rem) * 19 - 2 * GAP) / PITCH);
}

/** A position from 0 to 2n − 1 is a moment in the forward pass over n steps, and then in the backward pass. */
const moment = (position, n) => ({ isBackward: position >= n, t: position < n ? position : 2 * n - 1 - position });

/**
 * The chain at a moment. Each of `steps` is { input, loss, isOutputOnly, dy, factor }, the last two for the backward
 * pass. Each of `rails` is { name, values, gradients, restarts }, with a number for each arrow.
 */
function drawPass(id, { isBackward, t: now }, { steps, rails, ...more }) {
  const scale = largest([...rails.flatMap((rail) => rail.gradients), ...steps.map((step) => step.dy)].map(Math.abs));
  const gradient = (look, g, name = "") => ({ look, text: name + number(g), size: g ? Math.abs(g) / scale : 0 });
  const isComputed = (t) => isBackward || t <= now;
  const isVisited = (t) => isBackward && t >= now;
  const up = (dy, t) => {
    if (!isVisited(t)) return { look: isComputed(t) ? "forward" : "idle" };
    return dy === null ? { look: "loss" } : gradient("loss", dy, "dy ");
  };
  drawChain(id, {
    centre: now,
    steps: steps.map(({ input, loss, isOutputOnly, dy, factor }, t) => ({
      look: t === now ? "now" : isComputed(t) ? "" : "idle",
      title: `step ${t}`,
      input,
      lines: isVisited(t) ? factor : [],
      loss: loss && (isComputed(t) || isOutputOnly ? loss : ["loss"]),
      up: up(dy, t),
    })),
    rails: rails.map(({ name, values, gradients, restarts = [] }) => ({
      name,
      arrows: values.map((value, t) => {
        const forward = isComputed(t - 1) ? { look: "forward", text: number(value) } : { look: "idle" };
        if (restarts.includes(t)) return { ...forward, restarts: true }; // no gradient goes on from there
        return isVisited(t) ? gradient("future", gradients[t]) : forward;
      }),
    })),
    ...more,
  });
}

// The arrow keys move the pass of the section that was last used or, once that is off the screen, of the one in view.

const movers = new Map(); // for each section with a player, what moves it by a number of moments
{
  let lastUsed = null;
  const reaches = (section, top, bottom) => {
    const box = section?.getBoundingClientRect();
    return box && box.bottom > top && box.top < bottom;
  };
  for (const name of ["pointerdown", "focusin"])
    addEventListener(name, ({ target }) => (lastUsed = target.closest?.("section")));
  addEventListener("keydown", (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const isTaken = event.target.matches("input") || event.altKey || event.metaKey || event.ctrlKey;
    const inView = [...movers.keys()].find((section) => reaches(section, innerHeight / 2, innerHeight / 2));
    const mover = movers.get(reaches(lastUsed, 0, innerHeight) ? lastUsed : inView);
    if (!move || isTaken || !mover) return;
    event.preventDefault();
    mover(move);
  });
}

/** Controls that move view[key] through both passes over n steps. */
function player(id, key, n) {
  const last = 2 * n - 1;
  let timer = null;
  const go = (position) => change({ [key]: Math.min(last, Math.max(0, position)) });

  function setPlaying(isPlaying) {
    clearInterval(timer);
    timer = isPlaying ? setInterval(tick, n > 20 ? 400 : 1200) : null;
    play.textContent = isPlaying ? "Pause" : "Play";
  }
  function tick() {
    go(view[key] + 1);
    if (view[key] === last) setPlaying(false);
  }
  function togglePlaying() {
    if (!timer && view[key] === last) go(0);
    setPlaying(!timer);
  }
  function jump(position) {
    setPlaying(false);
    go(position);
  }

  const button = (name, words, onclick) => element("button", { id: `${key}-${name}`, onclick }, words);
  const play = button("play", "Play", togglePlaying);
  const previous = button("previous", "Previous", () => jump(view[key] - 1));
  const next = button("next", "Next", () => jump(view[key] + 1));
  const skip = button("skip", "Skip to backward", () => jump(n));
  const [output, bar] = [element("output"), element("input", { id: `${key}-position`, type: "range" })];
  byId(id).append(
    play,
    previous,
    next,
    skip,
    element("label", { className: "slider" }, element("span", {}, output), bar),
    element("span", { className: "note keys" }, "or use the ← and → keys"),
  );
  movers.set(byId(id).closest("section"), (move) => jump(view[key] + move));

  view[key] = 0;
  slider(bar, key, last + 1);
  watch([key], () => {
    const { isBackward, t } = moment(view[key], n);
    output.textContent = `${isBackward ? "Backward" : "Forward"}, step ${t}`;
    previous.setAttribute("aria-disabled", view[key] === 0); // a button that is really disabled would lose the focus
    next.setAttribute("aria-disabled", view[key] === last);
  });
}

/** A row of a table of arithmetic. */
function workedRow(key, formula, meaning, cells) {
  const head = element("th", { scope: "row" }, formula, element("small", {}, meaning));
  const row = element("tr", {}, head, ...cells.map((cell) => element("td", {}, cell)));
  row.dataset.key = key;
  return row;
}
