// Section 4: clipping by value and by norm.
byId("no-gradient").hidden = data.clipping !== null;
byId("clipping-body").hidden = data.clipping === null;
if (data.clipping) {
  const { limits, pair, size } = data.clipping;
  const colours = { value: colour("loss"), norm: colour("future") };

  function drawPlane(n) {
    const arrow = (name, [x, y], color, width) => ({
      name,
      x: [0, x],
      y: [0, y],
      mode: "lines+markers",
      line: { color, width },
      marker: { symbol: "arrow", angleref: "previous", size: [0, 15] },
    });
    const [c, reach] = [limits[n], 1.1 * Math.abs(pair[0])];
    const bound = (type, color, dash) => ({ type, x0: -c, y0: -c, x1: c, y1: c, line: { color, dash, width: 1.5 } });
    const sides = pair[0] < 0 ? [-reach, 0.5 * reach] : [-0.5 * reach, reach];
    const clipped = Object.entries(colours).map(([kind, color]) =>
      arrow(`by ${kind}`, data.clipping[kind][n].pair, color, 3),
    );
    const square = { constrain: "domain", automargin: false }; // with both on, Plotly may never settle on a layout
    plot("plane-chart", [arrow("unclipped", pair, "#8a939e", 2), ...clipped], {
      margin: { l: 75, r: 10, t: 52, b: 50 },
      shapes: [bound("rect", colours.value, "dash"), bound("circle", colours.norm, "dot")],
      xaxis: axis("the largest element", { range: sides, ...square }),
      yaxis: axis("a smaller element", { range: [-0.65 * reach, 0.65 * reach], scaleanchor: "x", ...square }),
    });
  }

  function draw() {
    const n = byId("limit").value;
    drawPlane(n);
    const curves = Object.entries(colours).map(([kind, color]) => ({
      name: `by ${kind}`,
      x: limits,
      y: data.clipping[kind].map((result) => result.angle),
      mode: "lines",
      line: { color, width: 3, dash: kind === "value" ? "dash" : "solid" },
    }));
    const ticks = limits.filter((_, i) => i % 8 === 0);
    plot("clip-chart", curves, {
      shapes: [verticalLine(limits[n])],
      xaxis: axis("limit", { type: "log", tickvals: ticks, ticktext: ticks.map(number) }),
      yaxis: axis("angle to the unclipped gradient", { ticksuffix: "°", hoverformat: ".1f" }),
    });
    const [value, norm] = [data.clipping.value[n], data.clipping.norm[n]];
    say("limit-value", number(limits[n]));
    say(
      "clip-readout",
      `The whole gradient has ${count(size, "element")}. Clipped by value, it turns by ${degrees(value.angle)} and keeps ` +
        `${percent(value.length)} of its length. Clipped by norm, it turns by ${degrees(norm.angle)} and keeps ${percent(norm.length)}.`,
    );
  }

  slider(
    "limit",
    limits,
    limits.findIndex((limit) => limit > 0.4 * Math.abs(pair[0])),
    draw,
  );
  draw();
}
