// Section 7: gradient norm against distance. The chart holds powers of ten, so that any float fits on it.
{
  const { scales, biases, curves, units } = data.decay;
  const LOOKS = { RNN: ["loss", "solid"], GRU: ["third", "dash"], LSTM: ["future", "solid"] };
  const farthest = curves.RNN[0][0].length - 1;
  const fate = (factor) => (factor < 0.01 ? "vanishes" : factor > 100 ? "explodes" : "holds");

  /** The same curve for the traced run, from its last loss, and a sentence on it. */
  function traced() {
    const last = run().scored.lastIndexOf(true);
    const norms =
      last < 1 || run().influenceOn !== "x"
        ? []
        : run()
            .influence[last].slice(0, last + 1)
            .reverse();
    if (!norms.length) return { powers: [] };
    if (!(norms[0] > 0 && norms[0] < Infinity)) {
      return {
        powers: [],
        words: `This model has no curve: at its last loss, the input’s gradient is ${number(norms[0])}.`,
      };
    }
    const [zero, overflow] = [norms.filter((x) => x === 0).length, norms.filter((x) => !Number.isFinite(x)).length];
    const words =
      `In this model, over the ${count(last, "step")} before its last loss, the factor is ${number(norms[last] / norms[0])}.` +
      (run().paths.dy[last].some((norm, k) => k < last && norm !== 0)
        ? " That includes what jumps straight to earlier steps, which does not have to pass those between."
        : "") +
      (zero ? ` Its curve leaves out ${count(zero, "step")} where the gradient is 0.` : "") +
      (overflow ? ` Its curve leaves out ${count(overflow, "step")} where the gradient is not finite.` : "");
    return { powers: norms.map((norm) => Math.log10(norm) - Math.log10(norms[0])), words };
  }

  function draw() {
    const curve = (name, y, c, dash) => ({
      ...{ name, y, mode: "lines", line: { color: colour(c), dash, width: 2.5 } },
      ...{ text: y.map((power) => number(10 ** power)), hoverinfo: "name+text" },
    });
    const factors = (name) => curves[name][view.scale][view.bias];
    const lines = Object.entries(LOOKS).map(([name, look]) => curve(name, factors(name).map(Math.log10), ...look));
    const own = traced();
    if (own.powers.length) lines.push(curve("this model", own.powers, "ink", "dot"));
    const powers = lines.flatMap(({ y }) => y).filter(Number.isFinite);
    const [low, high] = [Math.min(-9, ...powers) - 0.5, Math.max(3, ...powers) + 0.5]; // steady while the lines fit
    const every = Math.ceil((high - low) / 7);
    const tickvals = range(8).map((i) => (Math.ceil(low / every) + i) * every);
    plot("decay-chart", lines, {
      hovermode: "x",
      xaxis: axis("steps back from the loss"),
      yaxis: axis("relative gradient norm", { range: [low, high], tickvals, ticktext: tickvals.map(powerOfTen) }),
    });

    const gate = 1 / (1 + Math.exp(-biases[view.bias]));
    const fates = Object.keys(LOOKS).map(
      (name) => `${fate(factors(name)[farthest])} in the ${name} (× ${number(factors(name)[farthest])})`,
    );
    say("scale-value", number(scales[view.scale]));
    say("bias-value", number(biases[view.bias]));
    say(
      "decay-readout",
      `Over ${farthest} steps the gradient ${listed(fates)}.`,
      `The bias alone would open a gate to ${number(gate)}, and ${farthest} such factors come to ${number(gate ** farthest)}.`,
      own.words,
    );
  }

  Object.assign(view, { scale: scales.indexOf(1), bias: biases.indexOf(5) });
  say("units", String(units));
  slider(byId("scale"), "scale", scales.length);
  slider(byId("bias"), "bias", biases.length);
  watch(["scale", "bias"], draw);
}
