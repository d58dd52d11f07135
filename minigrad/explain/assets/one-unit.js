// Section 1: a network of one unit, computed here so that the reader can change it.
const oneUnit = (() => {
  const STEPS = [0, 1, 2];
  const FIRST = { Wx: 1, Wh: 0.8, b: 0, x0: 1, x1: 0.5, x2: -1, target0: 0.5, target1: 1, target2: 0 };
  const WEIGHTS = ["Wx", "Wh", "b"];
  const NUDGE = 1e-5;

  function forward(net) {
    let h = 0;
    return STEPS.map((t) => {
      const [x, target, before] = [net[`x${t}`], net[`target${t}`], h];
      const a = x * net.Wx + before * net.Wh + net.b;
      h = Math.tanh(a);
      return { x, target, before, a, h, loss: (h - target) ** 2 / 2 };
    });
  }

  /** Each step's values, with its gradients, and the sums for the weights before and after it. */
  function bothPasses(net) {
    const steps = forward(net);
    let [ds, sums] = [0, { Wx: 0, Wh: 0, b: 0 }];
    for (const step of steps.toReversed()) {
      const [dy, slope, earlier] = [step.h - step.target, 1 - step.h ** 2, sums];
      const da = (dy + ds) * slope;
      sums = { Wx: sums.Wx + da * step.x, Wh: sums.Wh + da * step.before, b: sums.b + da };
      Object.assign(step, { dy, ds, dh: dy + ds, slope, da, past: da * net.Wh, earlier, sums });
      ds = step.past;
    }
    return steps;
  }

  /** Lines of arithmetic, each as its key, formula, meaning, working and result. */
  function lines(isBackward, s, { Wx, Wh, b }) {
    const n = operand;
    if (!isBackward) {
      return [
        ["a", "a = x × Wx + h_prev × Wh + b", "", `${n(s.x)} × ${n(Wx)} + ${n(s.before)} × ${n(Wh)} + ${n(b)}`, s.a],
        ["h", "h = tanh(a)", "the new state", `tanh(${number(s.a, 4)})`, s.h],
        ["error", "loss = (h − target)² / 2", "", `(${n(s.h)} − ${n(s.target)})² / 2`, s.loss],
      ];
    }
    return [
      ["dy", "dy = h − target", "from this step’s loss", `${n(s.h)} − ${n(s.target)}`, s.dy],
      ["ds", "ds", "from the future", "what the next step sent, if any", s.ds],
      ["dh", "dh = dy + ds", "paths meet", `${n(s.dy)} + ${n(s.ds)}`, s.dh],
      ["factor", "tanh′ = 1 − h²", "the slope of tanh", `1 − ${n(s.h)}²`, s.slope],
      ["da", "da = dh × tanh′", "", `${n(s.dh)} × ${n(s.slope)}`, s.da],
      ["dWx", "dWx += da × x", "one more use of Wx", `${n(s.earlier.Wx)} + ${n(s.da)} × ${n(s.x)}`, s.sums.Wx],
      ["dWh", "dWh += da × h_prev", "", `${n(s.earlier.Wh)} + ${n(s.da)} × ${n(s.before)}`, s.sums.Wh],
      ["db", "db += da", "", `${n(s.earlier.b)} + ${n(s.da)}`, s.sums.b],
      ["past", "ds = da × Wh", "to the past", `${n(s.da)} × ${n(Wh)}`, s.past],
    ];
  }

  function drawStep(steps, net) {
    const now = moment(view.toy, STEPS.length);
    drawPass("toy-chain", now, {
      steps: steps.map((s) => ({
        input: `x = ${number(s.x)}`,
        loss: [`target ${number(s.target)}`, `loss ${number(s.loss)}`],
        dy: s.dy,
        factor: [`tanh′ ${number(s.slope, 2)}`, `Wh ${number(net.Wh)}`],
      })),
      rails: [{ name: "h", values: [0, ...steps.map((s) => s.h)], gradients: [...steps.map((s) => s.past), 0] }],
    });
    say("toy-title", `${now.isBackward ? "Backward" : "Forward"} through step ${now.t}, rounded to four digits`);
    const rows = lines(now.isBackward, steps[now.t], net).map(([key, formula, meaning, working, result]) =>
      workedRow(key, formula, meaning, [working, `= ${number(result, 4)}`]),
    );
    byId("toy-lines").replaceChildren(...rows);
    for (const part of byId("toy-code").children)
      part.classList.toggle("now", part.matches(".backward") === now.isBackward);
  }

  function drawConclusions(steps, net) {
    const factors = [steps[2].slope, net.Wh, steps[1].slope, net.Wh];
    const product = factors.reduce((a, b) => a * b);
    say(
      "toy-product",
      `From the last loss back to the h of step 0, the factors tanh′ × Wh × tanh′ × Wh are`,
      `${factors.map((x) => operand(x)).join(" × ")} = ${number(product, 4)}.`,
      `Twenty steps like these two would multiply a gradient by ${number(product ** 10)}.`,
      "Try Wh = 0.1, and then Wh = 2 with every x at 0.",
    );
    const lossWith = (name, nudge) => sum(forward({ ...net, [name]: net[name] + nudge }).map((s) => s.loss));
    const measured = (name) => (lossWith(name, NUDGE) - lossWith(name, -NUDGE)) / (2 * NUDGE);
    say(
      "toy-check",
      `The backward pass ends with ${listed(WEIGHTS.map((name) => `d${name} = ${number(steps[0].sums[name], 4)}`))}.`,
      "As a check, nudging each weight a little and running forward again measures slopes of about",
      `${listed(WEIGHTS.map((name) => number(measured(name), 4)))}.`,
    );
  }

  function field(name) {
    const input = element("input", { id: `toy-${name}`, type: "number", required: true });
    Object.assign(input, { min: -100, max: 100, step: "any", ariaLabel: name });
    numberField(
      input,
      "net",
      () => view.net[name],
      (x) => ({ net: { ...view.net, [name]: x } }),
    );
    return input;
  }
  const fields = (title, names) =>
    element("span", { className: "together" }, element("span", {}, title), ...names.map(field));
  view.net = FIRST;
  byId("toy-inputs").append(
    ...WEIGHTS.map((name) => fields(name, [name])),
    fields("each x", ["x0", "x1", "x2"]),
    fields("targets", ["target0", "target1", "target2"]),
  );

  player("toy-player", "toy", STEPS.length);
  watch(["toy", "net"], () => {
    const steps = bothPasses(view.net);
    drawStep(steps, view.net);
    drawConclusions(steps, view.net);
  });
  return { FIRST, WEIGHTS, bothPasses };
})();
