// Section 2: gradient descent on the network of section 1, with and without clipping.
{
  const MOST = 200; // updates
  const STEEP = { Wx: 1, Wh: 5, b: 0, x0: 0, x1: 0, x2: 0, target0: 0, target1: 0.2, target2: 0.8 };
  const { WEIGHTS, bothPasses } = oneUnit;

  /** The network before each update and after the last, with its loss, its gradient, and the factor that clips that. */
  function descend(limit) {
    let { net } = view;
    return range(view.updates + 1).map(() => {
      const steps = bothPasses(net);
      const gradient = steps[0].sums;
      const norm = Math.hypot(...Object.values(gradient));
      const now = {
        net,
        steps,
        gradient,
        norm,
        shrink: Math.min(1, limit / norm),
        loss: sum(steps.map((s) => s.loss)),
      };
      const moved = WEIGHTS.map((name) => [name, net[name] - view.rate * now.shrink * gradient[name]]);
      net = { ...net, ...Object.fromEntries(moved) };
      return now;
    });
  }

  function drawUpdate(path) {
    const [{ net, gradient, shrink }, after] = path.slice(-2);
    const clip = shrink < 1 ? " × shrink" : "";
    const rows = WEIGHTS.map((name) => {
      const factors = [view.rate, ...(clip ? [shrink] : []), gradient[name]].map((x) => operand(x)).join(" × ");
      const result = after ? `= ${number(after.net[name], 4)}` : "= ?";
      return workedRow(name, `${name} − rate${clip} × d${name}`, "", [`${number(net[name], 4)} − ${factors}`, result]);
    });
    say("descent-title", after ? `Update ${view.updates}` : "The first update will be");
    byId("descent-lines").replaceChildren(...rows);
  }

  function words(path) {
    const [first, now, before] = [path[0], path.at(-1), path.at(-2) ?? path[0]];
    const moved = now.loss < first.loss ? "fallen" : now.loss > first.loss ? "risen" : "gone";
    const isStuck = now.norm < 1e-3 && now.steps.every((s) => s.slope < 0.01);
    return [
      view.updates
        ? `After ${count(view.updates, "update")}, L has ${moved} from ${number(first.loss)} to ${number(now.loss)}.`
        : `L is ${number(now.loss)}.`,
      `The three h are ${listed(now.steps.map((s) => number(s.h)))},`,
      `and their targets are ${listed(now.steps.map((s) => number(s.target)))}.`,
      before.shrink < 1 &&
        `The gradient’s norm of ${number(before.norm)} is over the limit, so shrink = ${number(view.normLimit)} / ${number(before.norm)}.`,
      isStuck
        ? `Every h is at a flat end of tanh, so the gradient’s norm is only ${number(now.norm)}, and the network is stuck.`
        : `The norm of the next gradient is ${number(now.norm)}.`,
    ];
  }

  function draw() {
    const paths = [descend(Infinity), descend(view.normLimit)];
    const curves = ["not clipped", "clipped"].map((name, i) => ({
      ...{ name, y: paths[i].map(({ loss }) => loss), mode: "lines+markers", hoverinfo: "x+y", cliponaxis: false },
      line: { color: colour(i ? "future" : "loss"), width: 2.5 },
      visible: i === 0 || view.clips,
    }));
    plot("descent-chart", curves, {
      showlegend: true,
      xaxis: axis("updates", { range: [0, Math.max(10, view.updates)], zeroline: false }),
      yaxis: axis("the loss L", { rangemode: "tozero", hoverformat: ".3g" }),
    });
    drawUpdate(paths[Number(view.clips)]);
    say("descent-readout", ...words(paths[Number(view.clips)]));
  }

  Object.assign(view, { updates: 0, rate: 0.2, normLimit: 0.1, clips: false });
  const update = (n) => change({ updates: Math.min(MOST, view.updates + n) });
  byId("update-once").onclick = () => update(1);
  byId("update-ten").onclick = () => update(10);
  byId("update-none").onclick = () => change({ updates: 0 });
  byId("net-gentle").onclick = () => change({ net: oneUnit.FIRST, updates: 0 });
  byId("net-steep").onclick = () => change({ net: STEEP, updates: 0 });
  byId("clips").oninput = ({ target }) => change({ clips: target.checked });
  numberField(
    byId("rate"),
    "rate",
    () => view.rate,
    (rate) => ({ rate }),
  );
  numberField(
    byId("norm-limit"),
    "normLimit",
    () => view.normLimit,
    (normLimit) => ({ normLimit }),
  );
  watch(["net"], () => {
    byId("net-gentle").setAttribute("aria-pressed", view.net === oneUnit.FIRST);
    byId("net-steep").setAttribute("aria-pressed", view.net === STEEP);
  });
  watch(["net", "updates", "rate", "normLimit", "clips"], draw);
}
