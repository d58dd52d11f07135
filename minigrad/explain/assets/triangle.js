// Section 5: the triangle of contributions, and truncation.
if (run().weights.length) {
  const DECADES = 5; // the range of the colour scale, down from the largest entry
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
    const [lengths, n, hovertemplate] = [
      range(T).map((i) => i + 1),
      view.length,
      "length %{x}: %{y:.1f}°<extra></extra>",
    ];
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
    const isNeverCut = run().model && run().decoderStart;
    say(
      "cut-words",
      CUTS[view.cut].words(count(cutLength(), "step")),
      isNeverCut && "This model was trained on whole pairs, with no cut.",
    );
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

  const [t, k] = [firstFocus, strongestSteps(firstFocus).find((k) => k < firstFocus) ?? firstFocus];
  const turn = ({ truncated, element }) => (element.length > 1 && truncated.window.angle[view.length]) || 0; // of a matrix
  const triangleWeight = firstWeight((weight) => (weight.norms[t][k] === 0 ? 0 : 1 + turn(weight))); // the most to see
  Object.assign(view, { pathLoss: t, pathStep: k, triangleWeight });
  menu("triangle-weight", "triangleWeight", () => run().weights.map((weight) => weight.name));
  menu("path-loss", "pathLoss", () => range(T).map(lossName));
  byId("path-loss").oninput = ({ target }) => pick(Number(target.value), view.pathStep);
  menu("path-step", "pathStep", () => range(view.pathLoss + 1).map(stepName), ["pathLoss"]);
  truncationControls("cut", "length");
  const truncation = ["triangleWeight", "cut", "length"];
  watch([...truncation, "pathLoss", "pathStep"], drawTriangle);
  watch(truncation, drawTruncation);
  byId("triangle-chart").on("plotly_click", ({ points: [{ x, y }] }) => pick(y, x));
}
