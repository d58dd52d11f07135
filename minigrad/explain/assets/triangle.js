// Section 5: the triangle of contributions, the path of one square, and truncation.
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

  /** Whether the loss at step t sends a gradient straight to the output of an earlier step j. */
  const jumps = (t, j) => j < t && run().paths.dy[t][j] !== 0;
  const product = (xs) => xs.reduce((a, b) => a * b, 1);

  /** What step j does to the norm of the gradient from the loss at step t: one factor, an RNN's two, or none. */
  function factors(t, j) {
    const { dy, leaving, afterTanh } = run().paths;
    const arriving = j === t ? dy[t][t] : leaving[t][j + 1];
    if (jumps(t, j) || !(arriving > 0 && leaving[t][j] < Infinity)) return [];
    if (!afterTanh?.[t][j]) return [["", leaving[t][j] / arriving]];
    return [
      ["tanh′ ", afterTanh[t][j] / arriving],
      ["Whᵀ ", leaving[t][j] / afterTanh[t][j]],
    ];
  }

  /** The steps that the path from t to k passes through, the last first. */
  const between = (t, k) => range(t - k).map((i) => t - i);
  const written = (xs) =>
    xs.length > MOST_FACTORS ? count(xs.length, "factor") : xs.map((x) => number(x)).join(" × ");

  function chainWords(t, k) {
    const { dy, leaving } = run().paths;
    const all = between(t, k).map((j) => factors(t, j));
    const arrives = number(leaving[t][k + 1]);
    if (jumps(t, k))
      return (
        `A later step reads the output of step ${k} itself, so a gradient of norm ${number(dy[t][k])} jumps straight ` +
        `there, past the steps between. Along the chain, ${arrives} arrives as well.`
      );
    const landing = between(t, k).findLast((j) => jumps(t, j));
    if (landing !== undefined)
      return (
        `A gradient of norm ${number(dy[t][landing])} jumps straight to step ${landing}, whose output a later step ` +
        `reads. It joins what came along the chain, and ${arrives} arrives at step ${k}.`
      );
    if (all.some((some) => !some.length)) return `What arrives at step ${k} from the future has norm ${arrives}.`;
    return (
      `The norm of dy is ${number(dy[t][t])}, and each step back multiplies it: ${number(dy[t][t])} × ` +
      `${written(all.flat().map(([, factor]) => factor))} = ${arrives} arrives at step ${k}.`
    );
  }

  function forgetGateWords(t, k) {
    const [{ name, restarts }] = sheet().rails;
    if (between(t, k).some((j) => restarts.includes(j))) return `Along ${name}, nothing crosses into the encoder.`;
    const gates = between(t, k).map((j) => firstUnit("factor", j));
    const unit = `unit ${unitName(view.unit0)}`;
    return gates.length === 1
      ? `Along ${name} alone, the factor of ${unit} is its forget gate, ${written(gates)}.`
      : `Along ${name} alone, the factors of ${unit} are its forget gates: ${written(gates)} = ${number(product(gates))}.`;
  }

  /** The boxes to draw, each the first and last step that it stands for. A path that does not fit is folded. */
  function boxes(t, k) {
    const room = Math.min(T, Math.max(3, stepsThatFit("path-chain")));
    const single = (first, n) => range(n).map((i) => [first + i, first + i]);
    if (t - k < room) return single(Math.max(0, Math.min(T - room, Math.ceil((t + k + 1 - room) / 2))), room);
    const [left, right] = [Math.floor(room / 2), Math.ceil(room / 2) - 1];
    return [...single(k, left), [k + left, t - right], ...single(t + 1 - right, right)];
  }

  function drawPathChain(t, k) {
    const { dy, leaving } = run().paths;
    const isLit = (j) => run().scored[t] && k <= j && j <= t;
    const scale = largest([...dy[t].slice(k), ...leaving[t].slice(k + 1)]);
    const lit = (look, norm) => ({ look, text: number(norm), size: norm && norm / scale });
    function lines(j) {
      if (j === k) return [`→ ${shortened(weight().name.split(".").at(-1), 7)}`];
      if (jumps(t, j)) return ["both add"];
      return factors(t, j).map(([name, x]) => (name || "× ") + number(x, name ? 2 : 3));
    }
    function step([first, last]) {
      const inside = between(last, first - 1);
      const landings = inside.filter((j) => isLit(j) && jumps(t, j));
      if (first < last) {
        const all = inside.map((j) => factors(t, j));
        const together = all.every((some) => some.length) && `× ${number(product(all.flat().map(([, x]) => x)))}`;
        const most = largest(landings.map((j) => dy[t][j]));
        const up = { ...lit("loss", most), text: `up to ${number(most)}` };
        const folded = { look: "now folded", title: `${first} to ${last}`, input: "…", up };
        return { ...folded, lines: together ? [together] : [], loss: landings.length ? [] : null, landings };
      }
      return {
        ...inputAndLoss(first),
        ...(landings.length && { loss: [] }),
        ...{ look: isLit(first) ? "now" : "idle", title: `step ${first}`, lines: isLit(first) ? lines(first) : [] },
        ...{ up: first === t || landings.length ? lit("loss", dy[t][first]) : { look: "idle" }, landings },
      };
    }

    const shown = boxes(t, k);
    const steps = shown.map(step);
    const edges = [...shown.map(([first]) => first), shown.at(-1)[1] + 1];
    const to = range(steps.length).filter((i) => steps[i].landings.length);
    const boundary = shown.findIndex(([, last]) => last >= run().decoderStart); // in a folded box, or before a step
    drawChain("path-chain", {
      steps,
      rails: [
        {
          name: "state",
          arrows: edges.map((j) => (isLit(j) && j > k ? lit("future", leaving[t][j]) : { look: "idle" })),
        },
      ],
      decoderStart: boundary > 0 && boundary + (edges[boundary] < run().decoderStart ? 0.5 : 0),
      jump: to.length && { from: edges.indexOf(t), to },
    });
  }

  function drawPath() {
    const [t, k] = [view.pathLoss, view.pathStep];
    drawPathChain(t, k);
    if (!run().scored[t]) return say("path-readout", `Step ${t} has no loss, so no path starts there.`);
    const { dy, leaving } = run().paths;
    const norm = weight().norms[t][k];
    const reason = dy[t][k] || leaving[t][k + 1] ? whyNothing(weight(), k) : "No gradient comes that far.";
    say(
      "path-readout",
      k < t
        ? `This is the path from the loss of ${lossName(t)} back to ${stepName(k)}.`
        : `This is the path from the loss of ${lossName(t)} into its own step.`,
      k < t && chainWords(t, k),
      k < t && run().cell === "LSTM" && sheet() && forgetGateWords(t, k),
      norm === 0
        ? `Nothing reaches ${weight().name} there. ${reason}`
        : `There ${weight().name} gets a gradient of norm ${number(norm)}, which this cut ${isKept(t, k) ? "keeps" : "loses"}.`,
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
  watch([...truncation, "pathLoss", "pathStep", "sheet", "unit0"], drawPath);
  watch(truncation, drawTruncation);
  byId("triangle-chart").on("plotly_click", ({ points: [{ x, y }] }) => pick(y, x));
}
