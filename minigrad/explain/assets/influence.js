// Section 5: the influence of earlier inputs on one prediction, and the gates.
{
  const shift = isText ? 1 : 0; // in a text, the reader picks the token that a step predicts: the next one
  const pictures = [...data.gates, ...data.states];
  const buttons = tokenButtons("shades", T + shift, (i) => pick(i - shift));
  let now = data.focus ?? Math.max(0, data.scored.lastIndexOf(true));

  function drawInside() {
    const picture = pictures[byId("gate").value];
    const rows = largest(picture.units.map((units) => units.length));
    const z = range(rows).map((unit) => picture.units.map((units) => units[unit] ?? null));
    const scale = data.gates.includes(picture)
      ? {
          zmin: 0,
          zmax: 1,
          colorscale: [
            [0, "#ffffff"],
            [1, colour("future")],
          ],
        }
      : {
          zmid: 0,
          colorscale: [
            [0, colour("loss")],
            [0.5, "#ffffff"],
            [1, colour("future")],
          ],
        };
    const colorbar = { title: { text: literal(picture.name), side: "right" }, thickness: 10, outlinewidth: 0 };
    const hovertemplate = "step %{x}, unit %{y}: %{z:.3g}<extra></extra>";
    const outline = {
      type: "rect",
      x0: now - 0.5,
      x1: now + 0.5,
      yref: "paper",
      y0: 0,
      y1: 1,
      line: { color: colour("ink") },
    };
    plot("gate-chart", [{ type: "heatmap", z, colorbar, hovertemplate, ...scale }], {
      shapes: [outline],
      xaxis: stepAxis("step", "gate-chart"),
      yaxis: axis(rows < picture.size ? `unit (${rows} of ${picture.size})` : "unit", {
        dtick: rows <= 10 ? 1 : undefined,
      }),
    });
  }

  function describe(norms) {
    if (!data.scored[now]) return `Step ${now} has no loss, so nothing is sent back from it.`;
    const name = (t) => (isText ? `“${token(t)}” at step ${t}` : `step ${t}`);
    const strongest = range(now + 1)
      .filter((k) => norms[k] > 0)
      .sort((a, b) => norms[b] - norms[a])
      .slice(0, 3);
    const gates = data.gates
      .filter((gate) => gate.means[now] !== null)
      .map((gate) => `${gate.name} = ${gate.means[now].toFixed(2)}`);
    return [
      isText
        ? `Step ${now} gave “${token(now + 1)}” a probability of ${percent(Math.exp(-(data.losses[now] ?? Infinity)))}.`
        : `The loss at step ${now} is ${number(data.losses[now])}.`,
      strongest.length ? `It is most sensitive to ${new Intl.ListFormat("en").format(strongest.map(name))}.` : "",
      gates.length ? `Mean values at this step, from 0 (shut) to 1 (open): ${gates.join(", ")}.` : "",
    ].join(" ");
  }

  function pick(step) {
    now = step;
    const norms = data.influence[now];
    const top = largest(norms);
    buttons.forEach((button, i) => {
      button.style.background = i <= now ? `rgb(230 159 0 / ${norms[i] / top || 0})` : "";
      button.title = i <= now ? `gradient norm ${number(norms[i])}` : "";
      button.classList.toggle("ahead", i > now + shift);
      button.setAttribute("aria-pressed", i === now + shift);
    });
    say("shade-max", number(top));
    say("influence-readout", describe(norms));
    if (pictures.length) drawInside();
  }

  buttons.forEach((button, i) => (button.disabled = !data.scored[i - shift]));
  say("pick-what", !isText ? "step" : data.tokens.some((t) => [...t].length > 1) ? "word" : "character");
  say("reaches-what", data.influenceOn === "x" ? "its input" : "the weights through it");
  byId("inside").hidden = pictures.length === 0;
  menu("gate", pictures, 0, drawInside);
  pick(now);
}
