// Section 3: gradient norm against distance.
{
  const { scales, biases, curves, units } = data.decay;
  const looks = { RNN: ["loss", "solid"], GRU: ["past", "dash"], LSTM: ["future", "solid"] };
  const farthest = curves.RNN[0][0].length - 1;

  /** The same curve for the traced run, from its last loss. */
  function traced() {
    const last = data.scored.lastIndexOf(true);
    const norms = last < 0 ? [] : data.influence[last].slice(0, last + 1).reverse();
    if (data.influenceOn !== "x" || !norms[0]) return [];
    const y = norms.slice(0, farthest + 1).map((norm) => norm / norms[0] || null);
    return [{ name: "this model", y, mode: "lines", line: { color: colour("ink"), width: 2, dash: "dot" } }];
  }

  function draw() {
    const [scale, bias] = [byId("scale").value, byId("bias").value];
    const lines = Object.entries(looks).map(([name, [c, dash]]) => {
      const line = { color: colour(c), dash, width: name === "LSTM" ? 3.5 : 2 };
      return { name, y: curves[name][scale][bias], mode: "lines", line };
    });
    const powers = lines.flatMap(({ y }) => y.map(Math.log10));
    const extent = [Math.min(-9, ...powers) - 0.5, Math.max(3, ...powers) + 0.5]; // steady while the lines fit
    plot("decay-chart", [...lines, ...traced()], {
      hovermode: "x",
      xaxis: axis("steps back from the loss"),
      yaxis: axis("relative gradient norm", { type: "log", range: extent, hoverformat: ".2e" }),
    });
    say("scale-value", scales[scale]);
    say("bias-value", String(biases[bias]).replace("-", "−"));
    const factors = lines.map(({ name, y }) => `${number(y[farthest])} in the ${name}`);
    say(
      "decay-readout",
      `Over ${farthest} steps the gradient is multiplied by ${new Intl.ListFormat("en").format(factors)}.`,
    );
  }

  say("units", units);
  slider("scale", scales, scales.indexOf(1), draw);
  slider("bias", biases, biases.indexOf(0), draw);
  draw();
}
