// Section 3: the triangle of contributions, the path of one square, and truncation.
if (run().weights.length) {
  const DECADES = 5; // the range of the colour scale, down from the largest entry
  const MOST_FACTORS = 12; // that a sentence lists one by one
  const weight = () => run().weights[view.triangleWeight];
  const squares = () =>
    range(T).flatMap((t) =>
      range(t + 1)
        .filter((k) => weight().norms[t][k] !== 0)
        .map((k) => [t, k]),
    );
  const pick = (t, k) => change({ pathLoss: t, pathStep: Math.min(t, k) });

  function drawTriangle() {
    const { norms, values, name, element: index } = weight();
    const top = Math.log10(largest(norms.flat()) || 1);
    const cells = (f) => range(T).map((t) => range(T).map((k) => (norms[t][k] === 0 ? null : f(t, k))));
    const text = cells((t, k) =>
      [
        `loss of ${lossName(t)}, through ${stepName(k)}`,
        `norm ${number(norms[t][k])}`,
        `${indexed(name, index)} gets ${number(values[t][k])}`,
      ]
        .map(literal)
        .join("<br>"),
    );
    const kindOf = (t, k) => (!isKept(t, k) ? "lost" : Number.isFinite(norms[t][k]) ? "kept" : "overflowed");
    const shade = (norm) => (Number.isFinite(norm) ? Math.max(top - DECADES, Math.log10(norm)) : top);
    const layer = (kind, colorscale, look = { showscale: false }) => ({
      type: "heatmap",
      name: kind,
      z: cells((t, k) => (kindOf(t, k) === kind ? shade(norms[t][k]) : null)),
      ...{ zmin: top - DECADES, zmax: top, colorscale, xgap: T < 40 ? 1 : 0, ygap: T < 40 ? 1 : 0 },
      ...{ text, hoverinfo: "text", hoverongaps: false, ...look },
    });
    const powers = range(DECADES).map((i) => Math.floor(top) - i);
    const colorbar = colourBar("norm of the contribution", { tickvals: powers, ticktext: powers.map(powerOfTen) });
    const [t, k] = [view.pathLoss, view.pathStep];
    const outline = {
      type: "rect",
      x0: k - 0.5,
      x1: k + 0.5,
      y0: t - 0.5,
      y1: t + 0.5,
      line: { color: colour("loss"), width: 3 },
    };
    const { clientWidth, clientHeight } = byId("triangle-chart");
    const withLoss = range(T).slice(Math.max(0, run().scored.indexOf(true))); // an encoder's rows would be blank
    const layers = [
      layer("kept", colourScale("weak", "strong"), { colorbar }),
      layer("lost", colourScale("grid", "lost")),
      layer("overflowed", colourScale("overflow", "overflow")),
    ];
    plot("triangle-chart", layers, {
      shapes: [outline, ...encoderEnd()],
      xaxis: stepAxis(isText ? "step k, by what it reads" : "step k that uses the weight", clientWidth - 170),
      yaxis: stepAxis(isText ? "loss t, by what comes next" : "step t of the loss", clientHeight - 70, {
        steps: withLoss,
        shift: 1,
        downward: true,
      }),
    });
  }

  function drawTruncation() {
    const { name, element: index, values, norms, total, truncated } = weight();
    const { angle, error } = truncated[CUTS[view.cut].key];
    const [lengths, n, hovertemplate] = [run().lengths, view.length, "length %{x}: %{y:.1f}°<extra></extra>"];
    const curve = { x: lengths, y: angle, mode: "lines", line: { color: colour("future"), width: 2.5 }, hovertemplate };
    const marker = { color: colour("ink"), size: 11 };
    plot(
      "turn-chart",
      [curve, { x: [lengths[n]], y: [angle[n]], mode: "markers", cliponaxis: false, marker, hovertemplate }],
      {
        showlegend: false,
        xaxis: axis("truncation length, in steps", { dtick: T <= 10 ? 1 : undefined, zeroline: false }),
        yaxis: axis("turn of the gradient", { ticksuffix: "°", rangemode: "tozero" }),
      },
    );

    const all = squares();
    const kept = all.filter(([t, k]) => isKept(t, k));
    const overflowed = kept.filter(([t, k]) => !Number.isFinite(norms[t][k]));
    const added = (some) => number(sum(some.map(([t, k]) => values[t][k])), 4);
    say("cut-words", CUTS[view.cut].words(count(cutLength(), "step")));
    say(
      "triangle-readout",
      `A gradient reaches ${name} along ${count(all.length, "path")}, of which this cut keeps ${kept.length.toLocaleString("en")}.`,
      overflowed.length && `It is not finite in ${count(overflowed.length, "pink square")}.`,
      `For ${indexed(name, index)}, all of them add up to ${added(all)}, one ordinary backward pass gives ${number(total, 4)},`,
      `and those kept add up to ${added(kept)}.`,
      Number.isFinite(angle[n])
        ? `Over all of ${name}, the cut turns the gradient by ${degrees(angle[n])}, and the error is ${percent(error[n])} of its norm.`
        : "The cut gradient or the whole one is zero or not finite, so there is no angle between them.",
    );
  }

  /** What step j does to the norm of the gradient from the loss at step t: one factor, or an RNN's two. */
  function factors(t, j) {
    const { dy, leaving, afterTanh } = run().paths;
    const arriving = j === t ? dy[t] : leaving[t][j + 1];
    if (!(arriving > 0 && leaving[t][j] < Infinity)) return [];
    if (!afterTanh?.[t][j]) return [["", leaving[t][j] / arriving]];
    return [
      ["tanh′ ", afterTanh[t][j] / arriving],
      ["Whᵀ ", leaving[t][j] / afterTanh[t][j]],
    ];
  }

  function productWords(t, k) {
    const { dy, leaving } = run().paths;
    const between = range(t - k).map((i) => t - i);
    const all = between.map((j) => factors(t, j));
    if (k === t) return "";
    if (all.some((some) => !some.length))
      return `What arrives at step ${k} from the future has norm ${number(leaving[t][k + 1])}.`;
    const product = (xs) =>
      xs.length > MOST_FACTORS ? count(xs.length, "factor") : xs.map((x) => number(x)).join(" × ");
    const gates = run().cell === "LSTM" && lineOf("factor") ? between.map((j) => firstUnit("factor", j)) : [];
    return (
      `The norm of dy is ${number(dy[t])}, and each step back multiplies it: ${number(dy[t])} × ` +
      `${product(all.flat().map(([, factor]) => factor))} = ${number(leaving[t][k + 1])} arrives at step ${k}.` +
      (gates.length
        ? ` Along c alone, the factors of unit ${unitName(view.unit0)} are its forget gates: ${product(gates)} = ${number(gates.reduce((a, b) => a * b))}.`
        : "")
    );
  }

  function drawPath() {
    const [t, k] = [view.pathLoss, view.pathStep];
    const { dy, leaving } = run().paths;
    const isLit = (j) => run().scored[t] && k <= j && j <= t;
    const scale = largest([dy[t], ...leaving[t].slice(k + 1)]);
    const lit = (look, norm) => ({ look, text: number(norm), size: norm && norm / scale });
    const lines = (j) =>
      j > k
        ? factors(t, j).map(([name, x]) => (name || "× ") + number(x, name ? 2 : 3))
        : [`→ ${shortened(weight().name.split(".").at(-1), 7)}`];
    const arrows = range(T + 1).map((j) => (isLit(j) && j > k ? lit("future", leaving[t][j]) : { look: "idle" }));
    drawChain("path-chain", {
      steps: range(T).map((j) => ({
        ...inputAndLoss(j),
        look: isLit(j) ? "now" : "idle",
        lines: isLit(j) ? lines(j) : [],
        up: j === t ? lit("loss", dy[t]) : { look: "idle" },
      })),
      rails: [{ name: "state", arrows }],
      centre: (t + k) / 2,
      decoderStart: run().decoderStart,
    });
    if (!run().scored[t]) return say("path-readout", `Step ${t} has no loss, so no path starts there.`);
    const norm = weight().norms[t][k];
    say(
      "path-readout",
      `This is the path from the loss of ${lossName(t)} back to ${stepName(k)}.`,
      productWords(t, k),
      norm === 0
        ? `Nothing reaches ${weight().name} there.`
        : `There ${weight().name} gets a gradient of norm ${number(norm)}, which this cut ${isKept(t, k) ? "keeps" : "loses"}.`,
    );
  }

  const [t, k] = [firstFocus, strongestSteps(firstFocus).find((k) => k < firstFocus) ?? firstFocus];
  Object.assign(view, { pathLoss: t, pathStep: k, triangleWeight: firstWeight((weight) => weight.norms[t][k] !== 0) });
  menu("triangle-weight", "triangleWeight", () => run().weights.map((weight) => weight.name));
  menu("path-loss", "pathLoss", () => range(T).map(lossName));
  byId("path-loss").oninput = ({ target }) => pick(Number(target.value), view.pathStep);
  menu("path-step", "pathStep", () => range(view.pathLoss + 1).map(stepName), ["pathLoss"]);
  truncationControls("cut", "length");
  const truncation = ["triangleWeight", "cut", "length"];
  watch([...truncation, "pathLoss", "pathStep"], drawTriangle);
  watch([...truncation, "pathLoss", "pathStep", "unit0"], drawPath);
  watch(truncation, drawTruncation);
  byId("triangle-chart").on("plotly_click", ({ points: [{ x, y }] }) => pick(y, x));
}
