// Section 5, below the triangle: the path of the square that is picked, as a chain and in words.
if (run().weights.length) {
  const MOST_FACTORS = 12; // that a sentence lists one by one
  const weight = () => run().weights[view.triangleWeight];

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

  watch(["triangleWeight", "cut", "length", "pathLoss", "pathStep", "sheet", "unit0"], drawPath);
}
