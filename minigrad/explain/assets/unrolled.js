// Section 4: both passes of the traced network, one step at a time.

const sheet = () => run().worksheets[view.sheet];
const lineOf = (key) => sheet() && [...sheet().forward, ...sheet().backward].find((line) => line.key === key);

/** The value of a worksheet's line at step t, for the first of the chosen units; or null. */
const firstUnit = (key, t) => lineOf(key)?.values[t]?.[view.unit0] ?? null;
const unitName = (unit) => indexed("", sheet().units[unit]) || "value";

/** What the chain shows below and above step t. */
function inputAndLoss(t) {
  const { scored, losses } = run();
  const prediction = isText ? [`“${shortened(token(t + 1), 8)}” ${percent(Math.exp(-losses[t]))}`] : [];
  return {
    input: isText ? `“${shortened(token(t), 12)}”` : `x[:, ${t}]`,
    loss: scored[t] ? [...prediction, `loss ${number(losses[t])}`] : null,
  };
}

{
  const UNIT_KEYS = ["unit0", "unit1", "unit2"];
  const GATES = "A gate is a sigmoid, σ, from 0 (shut) to 1 (open).";
  const CELLS = {
    RNN: ["Its cell is that of section 3, with a bias b.", "a = x @ Wx + h_prev @ Wh + b\nh = tanh(a)"],
    LSTM: [
      `An LSTM adds a second state, the memory c, that no matrix multiplies. Three gates control it. ${GATES}`,
      "a = x @ Wx + h_prev @ Wh + b\nf, g, i, o = σ, tanh, σ, σ of a’s quarters\nc = f × c_prev + i × g\nh = o × tanh(c)",
    ],
    GRU: [
      `A GRU blends its old state with a new value n. It has a reset gate r and an update gate z. ${GATES}`,
      "x_r, x_z, x_n = the thirds of x @ Wx + b\nh_r, h_z, h_n = the thirds of h_prev @ Wh\n" +
        "r, z = σ(x_r + h_r), σ(x_z + h_z)\nn = tanh(x_n + r × h_n)\nh = (1 − z) × n + z × h_prev",
    ],
    other: [
      "A cell is the function that makes one step. Its loss sends back dy, the gradient of its output y, and the next " +
        "step sends back ds, that of its new state.",
      "state, y = cell(state_prev, x, *weights)\nloss = step_loss(y, t)",
    ],
  };

  /** What reads the output of step t, if that is not a loss of its own. */
  function reader(t) {
    if (sheet()?.feeds) return sheet().feeds;
    if (run().scored[t] || !isReadLater(t)) return null;
    return t < run().decoderStart ? "the decoder" : "a later step";
  }

  /** What a line of the worksheet means at step t, where that is not what it usually means. */
  function specialMeaning(key, t) {
    if (key === "dy" && reader(t)) return `from ${reader(t)}, which reads this h`;
    if (key === "dy" && isReadLater(t)) return "from this step’s loss, and from later ones that read this output";
    if (key === "dy" && !run().scored[t]) return "this step has no loss";
    const restarting = (step) => sheet().rails.find(({ restarts }) => restarts.includes(step));
    if (restarting(t) && key === `past${restarting(t).suffix}`) return "this goes nowhere: it started from 0 here";
    if (restarting(t + 1) && key === `ds${restarting(t + 1).suffix}`) return "none: the next step starts from 0";
    return null;
  }

  /** The three units that the most gradient passes through, the busiest first. */
  function firstUnits() {
    const rows = (lineOf("past_c") ?? lineOf("past") ?? lineOf("dy"))?.values ?? [];
    const traffic = range(sheet()?.units.length ?? 0).map((u) => sum(rows.map((row) => Math.abs(row?.[u] || 0))));
    const best = range(traffic.length).sort((a, b) => traffic[b] - traffic[a] || 0);
    return Object.fromEntries(UNIT_KEYS.map((key, i) => [key, best[i] ?? 0]));
  }

  function drawModelChain() {
    const now = moment(view.model, T);
    const factor = (t) => {
      const x = firstUnit("factor", t);
      const lines = { RNN: [`tanh′ ${number(x, 2)}`, "@ Whᵀ"], LSTM: ["along c:", `f ${number(x)}`] };
      return { ...lines, GRU: ["directly:", `z ${number(x)}`] }[run().cell] ?? [];
    };
    const rails = sheet()?.rails ?? [];
    const restarted = rails.filter(({ restarts }) => restarts.length).map(({ name }) => name);
    say(
      "chain-note",
      restarted.length &&
        `The decoder is handed h alone. Its ${restarted} starts from 0, so no gradient goes back that way.`,
    );
    drawPass("model-chain", now, {
      steps: range(T).map((t) => ({
        ...inputAndLoss(t),
        ...(reader(t) && { loss: [`to ${reader(t)}`], isOutputOnly: true }),
        dy: firstUnit("dy", t),
        factor: factor(t),
      })),
      rails: rails.map(({ name, suffix, restarts }) => ({
        name,
        restarts,
        values: [...range(T).map((t) => firstUnit(`before${suffix}`, t)), firstUnit(`after${suffix}`, T - 1)],
        gradients: [...range(T).map((t) => firstUnit(`past${suffix}`, t)), 0],
      })),
      decoderStart: run().decoderStart,
      onPick: (t) => change({ model: now.isBackward ? 2 * T - 1 - t : t }),
    });
  }

  function drawWorksheet() {
    const { isBackward, t } = moment(view.model, T);
    const { units, size } = sheet();
    const chosen = UNIT_KEYS.slice(0, units.length).map((key) => view[key]);
    UNIT_KEYS.forEach((key, i) => (byId(key).hidden = i >= units.length));
    const titles = [`${isBackward ? "Backward" : "Forward"} through ${stepName(t)}`, ...chosen.map(unitName)];
    const rows = sheet()
      [isBackward ? "backward" : "forward"].filter((line) => line.values[t])
      .map(({ key, formula, meaning, values }) =>
        workedRow(
          key,
          formula,
          specialMeaning(key, t) ?? meaning,
          chosen.map((u) => number(values[t][u], 4)),
        ),
      );
    byId("worksheet").replaceChildren(
      element("thead", {}, element("tr", {}, ...titles.map((title) => element("th", { scope: "col" }, title)))),
      element("tbody", {}, ...rows),
    );
    say(
      "worksheet-note",
      rows.length ? "" : `There is no ${sheet().name} at this step.`,
      "Each column is one unit, and the chain shows the first.",
      run().cell && units[0].length === 2
        ? "A unit’s index is its sequence in the batch, and then its place in the row."
        : "A unit is named by its index in the array.",
      units.length < size ? `The menus offer the first ${units.length} of ${size.toLocaleString("en")} units.` : "",
      isText && !sheet().feeds
        ? "Above a step is the probability that it gave to the next token. Its loss is minus the log of that."
        : "",
    );
  }

  function drawRunningSum() {
    const { isBackward, t: now } = moment(view.model, T);
    const weight = run().weights[view.stepWeight];
    const name = indexed(`d${weight.name}`.replace(/^d(.*\.)(.*)/, "$1d$2"), weight.element);
    const own = range(T).map((k) => weight.values[k][k]);
    const later = range(T).map((k) => sum(weight.values.slice(k + 1).map((row) => row[k])));
    const total = (k) => sum(own.slice(k)) + sum(later.slice(k));
    const isOverflowed = (k) => !Number.isFinite(total(k));

    const term = (id, x, className = "") => element("span", { id, className }, operand(x));
    if (!isBackward) {
      say("running-sum", `${name} is 0 until the backward pass, which adds to it from right to left.`);
    } else if (weight.uses[now] === 0) {
      say(
        "running-sum",
        `No gradient reaches ${weight.name} through step ${now}, so ${name} stays ${number(total(now), 4)}.`,
        run().paths.dy.some((norms, t) => norms[now] || run().paths.leaving[t][now + 1]) && whyNothing(weight, now),
      );
    } else {
      byId("running-sum").replaceChildren(
        ...[`${name} = `, term("sum-before", total(now + 1)), " so far + ", term("sum-loss", own[now], "loss")],
        ...[" from this loss + ", term("sum-future", later[now], "future"), " from the future = "],
        element("b", { id: "sum-after" }, number(total(now), 4)),
      );
    }

    const done = isBackward ? range(T).slice(now) : [];
    const opacity = range(T).map((k) => (done.includes(k) ? 1 : 0.2));
    const bars = (name, y, c) => ({ type: "bar", name, y, marker: { color: colour(c), opacity } });
    const line = { color: colour("ink"), width: 2 };
    const running = { name: "sum", x: done, y: done.map(total), mode: "lines+markers", line };
    const whole = { y: range(T).map(total), mode: "lines", line, opacity: 0.15, showlegend: false, hoverinfo: "skip" };
    const crosses = range(T)
      .filter(isOverflowed)
      .map((x) => ({ x, y: 1, yref: "paper", text: "✕", showarrow: false }));
    plot("running-chart", [bars("this loss", own, "loss"), bars("the future", later, "future"), whole, running], {
      barmode: "relative",
      shapes: encoderEnd(),
      annotations: crosses,
      xaxis: stepAxis(crosses.length ? "step (✕: not finite)" : "step", byId("running-chart").clientWidth - 90),
      yaxis: axis("gradient"),
    });
  }

  const [words, equations] = CELLS[run().cell ?? "other"];
  say("cell-words", words);
  const { model } = run();
  say(
    "cell-equations",
    model ? [model.before, equations, model.after, "loss = −log p[next token]"].join("\n") : equations,
  );
  view.sheet = 0;
  Object.assign(view, firstUnits());
  player("model-player", "model", T);
  watch(["model", "sheet", "unit0"], drawModelChain);

  byId("worksheet-side").hidden = !sheet();
  if (sheet()) {
    menu("sheet", "sheet", () =>
      run().worksheets.map(({ name, rails }) => listed(rails.map((rail) => rail.name)) || name),
    );
    byId("sheet").oninput = ({ target }) => {
      view.sheet = Number(target.value);
      change({ sheet: view.sheet, ...firstUnits() });
    };
    for (const key of UNIT_KEYS) menu(key, key, () => range(sheet().units.length).map(unitName), ["sheet"]);
    watch(["model", "sheet", ...UNIT_KEYS], drawWorksheet);
  }
  if (run().weights.length) {
    view.stepWeight = firstWeight((weight) => weight.uses[T - 1] !== 0); // where the backward pass begins
    menu("step-weight", "stepWeight", () => run().weights.map((weight) => weight.name));
    watch(["model", "stepWeight"], drawRunningSum);
  }
}
