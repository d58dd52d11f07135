// Section 2: the triangle of contributions, and truncation.
if (data.weights.length) {
  const DECADES = 5; // the range of the colour scale, down from the largest entry

  function drawTriangle(weight, isKept) {
    const top = Math.log10(largest(weight.norms.flat()) || 1);
    const cells = (f) => range(T).map((t) => range(T).map((k) => (k <= t && data.scored[t] ? f(t, k) : null)));
    const shade = (norm) => (norm === 0 ? null : Math.max(top - DECADES, Math.log10(norm ?? 10 ** top)));
    const text = cells((t, k) =>
      [
        `loss ${t}, through step ${k}`,
        `norm ${number(weight.norms[t][k])}`,
        `${literal(elementName(weight))} gets ${number(weight.values[t][k])}`,
      ].join("<br>"),
    );
    const layer = (kept, look) => ({
      type: "heatmap",
      z: cells((t, k) => (isKept(t, k) === kept ? shade(weight.norms[t][k]) : null)),
      zmin: top - DECADES,
      zmax: top,
      text,
      hoverinfo: "text",
      hoverongaps: false,
      ...look,
    });
    const powers = range(DECADES).map((i) => Math.floor(top) - i);
    const ticks = { tickvals: powers, ticktext: powers.map((p) => `10<sup>${String(p).replace("-", "−")}</sup>`) };
    const colorbar = {
      title: { text: "norm of the contribution", side: "right" },
      thickness: 10,
      outlinewidth: 0,
      ...ticks,
    };
    const greys = [
      [0, "#f1f2f4"],
      [1, "#9aa1aa"],
    ];
    plot(
      "triangle-chart",
      [
        layer(true, { colorscale: "Viridis", reversescale: true, colorbar }),
        layer(false, { colorscale: greys, showscale: false }),
      ],
      {
        xaxis: stepAxis("step k that uses the weight"),
        yaxis: stepAxis("step t of the loss", null, { range: [T - 0.5, -0.5] }),
      },
    );
  }

  function drawTurn(truncated, n) {
    const curve = { x: data.lengths, y: truncated.angle, mode: "lines", line: { color: colour("future"), width: 2.5 } };
    const here = {
      x: [data.lengths[n]],
      y: [truncated.angle[n]],
      mode: "markers",
      cliponaxis: false,
      marker: { color: colour("ink"), size: 11 },
    };
    const hovertemplate = "length %{x}: %{y:.1f}°<extra></extra>";
    plot(
      "turn-chart",
      [curve, here].map((trace) => ({ ...trace, hovertemplate })),
      {
        showlegend: false,
        xaxis: axis("truncation length, in steps", { dtick: T <= 10 ? 1 : undefined, zeroline: false }),
        yaxis: axis("angle to the full gradient", { ticksuffix: "°", rangemode: "tozero" }),
      },
    );
  }

  function draw() {
    const weight = data.weights[byId("triangle-weight").value];
    const [n, cut] = [byId("length").value, byId("cut").value];
    const [length, truncated] = [data.lengths[n], weight.truncated[cut]];
    const isKept = (t, k) => (cut === "blocks" ? k >= t - (t % length) : t - k < length);
    drawTriangle(weight, isKept);
    drawTurn(truncated, n);

    const paths = range(T).flatMap((t) => (data.scored[t] ? range(t + 1).map((k) => [t, k]) : []));
    const kept = paths.filter(([t, k]) => isKept(t, k));
    const total = (some) => number(sum(some.map(([t, k]) => weight.values[t][k])));
    const effect =
      truncated.angle[n] === null
        ? "what is kept is zero or not finite, so it has no direction"
        : `truncation turns the gradient by ${degrees(truncated.angle[n])}, and the error is ${percent(truncated.error[n])} of its length`;
    say("length-value", count(length, "step"));
    say(
      "triangle-readout",
      `For ${elementName(weight)}, the ${count(paths.length, "square")} add up to ${total(paths)}, and one ordinary ` +
        `backward pass gives ${number(weight.total)}. The ${kept.length.toLocaleString("en")} that are kept add up to ` +
        `${total(kept)}. Over all of ${weight.name}, ${effect}.`,
    );
  }

  weightMenu("triangle-weight", draw);
  slider(
    "length",
    data.lengths,
    data.lengths.findIndex((length) => length >= Math.min(T / 5, 6)),
    draw,
  );
  byId("cut").onchange = draw;
  draw();
}
