// Section 8: clipping by value and by norm.
byId("no-gradient").hidden = run().clipping !== null;
byId("clipping-body").hidden = run().clipping === null;
if (run().clipping) {
  const KINDS = { value: "loss", norm: "future" }; // and their colours

  function drawPlane(clipping, n) {
    const unit = Math.abs(clipping.pair[0]);
    const arrow = (name, [x, y], c, width) => ({
      ...{ name, x: [0, x / unit], y: [0, y / unit], mode: "lines+markers", hoverinfo: "name" },
      line: { color: colour(c), width },
      marker: { symbol: "arrow", angleref: "previous", size: [0, 15] },
    });
    const edge = clipping.value[n].limit / unit;
    const box = {
      type: "rect",
      x0: -edge,
      y0: -edge,
      x1: edge,
      y1: edge,
      line: { color: colour("loss"), dash: "dash", width: 1.5 },
    };
    const clipped = Object.entries(KINDS).map(([kind, c]) => arrow(`by ${kind}`, clipping[kind][n].pair, c, 3));
    const side = (title, x) => {
      const tickvals = [-1, -0.5, 0, 0.5, 1];
      const ticks = { tickvals, ticktext: tickvals.map((tick) => number(tick * unit, 2)) };
      // With automargin as well as equal scales, Plotly may never settle on a layout.
      return axis(title, {
        range: x < 0 ? [-1.1, 0.2] : [-0.2, 1.1],
        ...ticks,
        constrain: "domain",
        automargin: false,
      });
    };
    plot("plane-chart", [arrow("unclipped", clipping.pair, "muted", 2), ...clipped], {
      margin: { l: 6 * fontSize(), r: 10, t: 4 * fontSize(), b: 4 * fontSize() },
      shapes: [box],
      xaxis: side("the largest element", clipping.pair[0]),
      yaxis: {
        ...side(clipping.size > 1 ? "another element" : "the same element", clipping.pair[1]),
        scaleanchor: "x",
      },
    });
  }

  function draw() {
    const { clipping } = run();
    const { shares, size, length } = clipping;
    const n = view.limit;
    drawPlane(clipping, n);
    const x = shares.map(Math.log10);
    const curves = Object.entries(KINDS).map(([kind, c]) => ({
      ...{ name: `by ${kind}`, x, y: clipping[kind].map((result) => result.angle), mode: "lines", hoverinfo: "y" },
      line: { color: colour(c), width: 3, dash: kind === "value" ? "dash" : "solid" },
    }));
    const isTick = (_, i) => i % 6 === 0;
    plot("clip-chart", curves, {
      shapes: [verticalLine(x[n])],
      xaxis: axis("limit, as a share", {
        tickvals: x.filter(isTick),
        ticktext: shares.filter(isTick).map(percent),
        zeroline: false,
      }),
      yaxis: axis("turn of the gradient", { ticksuffix: "°", hoverformat: ".1f" }),
    });
    const effect = (kind) =>
      `Clipped by ${kind} at ${number(clipping[kind][n].limit)}, it turns by ${degrees(clipping[kind][n].angle)} and keeps ${percent(clipping[kind][n].length)} of its norm.`;
    const names = run().weights.map((weight) => weight.name);
    const whose = run().model
      ? "all the model’s weights, for the sum of the losses,"
      : names.length > 4
        ? `the ${names.length} weights that the cell was given`
        : listed(names);
    say("limit-value", percent(shares[n]));
    say(
      "clip-readout",
      `The gradient of ${whose} has ${count(size, "element")} and a norm of ${number(length)}.`,
      effect("value"),
      effect("norm"),
    );
  }

  const { shares } = run().clipping;
  view.limit = shares.findIndex((share) => share > 0.39);
  slider(byId("limit"), "limit", shares.length);
  watch(["limit"], draw);
}
