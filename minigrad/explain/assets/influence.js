// Section 6: what one prediction depends on, which truncation loses that, and the gates, states and attention.
{
  const shift = isText ? 1 : 0; // in a text, the reader picks the token that a step predicts: the next one
  const buttons = range(T + shift).map((i) =>
    element("button", { disabled: !run().scored[i - shift], onclick: () => change({ focus: i - shift }) }),
  );
  const pictures = () => [...(run().attention ? [{ name: "attention" }] : []), ...run().gates, ...run().states];

  function linkWords(t) {
    const k = strongestSteps(t).find((step) => step < t);
    if (k === undefined) return "";
    const block = range(T + 1).find((length) => length && CUTS[1].keeps(t, k, length));
    return (
      `Its strongest link to an earlier step is to ${stepName(k)}. A window keeps that link if it has at least ` +
      `${count(t - k + 1, "step")}, and the shortest blocks that keep it have ${block}. ` +
      (isKept(t, k)
        ? "This cut keeps it."
        : `This cut loses it, so this loss cannot teach the network what to store at step ${k}.`)
    );
  }

  function drawShades() {
    const t = view.focus;
    const norms = run().influence[t];
    const overflowed = range(t + 1).filter((k) => !Number.isFinite(norms[k]));
    const strength = (k) => (overflowed.includes(k) ? 1 : norms[k] / largest(norms) || 0);
    buttons.forEach((button, i) => {
      button.textContent = token(i);
      button.style.background =
        i <= t ? `color-mix(in srgb, var(--shade) ${(100 * strength(i)).toFixed(1)}%, transparent)` : "";
      button.title = i <= t ? `gradient norm ${number(norms[i])}` : "";
      button.classList.toggle("ahead", i > t + shift);
      button.classList.toggle("cut-off", i <= t && !isKept(t, i));
      button.classList.toggle("overflowed", overflowed.includes(i));
      button.setAttribute("aria-pressed", i === t + shift);
    });
    say("shade-max", number(largest(norms)));
    if (!run().scored[t]) return say("influence-readout", `Step ${t} has no loss, so nothing is sent back from it.`);
    const strongest = strongestSteps(t)
      .slice(0, 3)
      .map((k) => `${number(norms[k])} at ${stepName(k)}`);
    const loss = run().losses[t];
    say(
      "influence-readout",
      isText
        ? `Step ${t} gave “${token(t + 1)}” a probability of ${percent(Math.exp(-loss))}.`
        : `The loss at step ${t} is ${number(loss)}.`,
      overflowed.length && `The gradient is not finite at ${count(overflowed.length, "step")}, outlined in pink.`,
      strongest.length &&
        `The largest ${overflowed.length ? "finite " : ""}norm${strongest.length > 1 ? "s are" : " is"} ${listed(strongest)}.`,
      !overflowed.length && linkWords(t),
    );
  }

  const highlight = (across, along) => ({
    type: "rect",
    ...{ [`${across}0`]: view.focus - 0.5, [`${across}1`]: view.focus + 0.5 },
    ...{ [`${along}ref`]: "paper", [`${along}0`]: 0, [`${along}1`]: 1 },
    line: { color: colour("ink") },
  });
  const fromZeroToOne = () => ({ zmin: 0, zmax: 1, colorscale: colourScale("paper", "future") });

  function drawAttention() {
    const { attention, decoderStart } = run();
    const [encoder, decoder] = [range(decoderStart), range(T).slice(decoderStart)];
    const { clientWidth, clientHeight } = byId("picture-chart");
    const hovertemplate = "weight %{z:.3g}<extra></extra>";
    const map = { type: "heatmap", y: decoder, z: attention, colorbar: colourBar("weight"), hovertemplate };
    plot("picture-chart", [{ ...map, ...fromZeroToOne(), zmax: largest(attention.flat()) }], {
      shapes: [highlight("y", "x")],
      xaxis: stepAxis("step of the encoder", clientWidth - 170, { steps: encoder }),
      yaxis: stepAxis("prediction of the decoder", clientHeight - 70, { steps: decoder, shift: 1, downward: true }),
    });
    say(
      "picture-note",
      "Each prediction reads a weighted sum of the encoder’s states. A row holds its attention weights.",
    );
  }

  function drawUnits(picture) {
    const { name, units, size, values, means } = picture;
    const z = units.map((_, u) => values.map((row) => row?.[u] ?? null));
    const scale = run().gates.includes(picture)
      ? fromZeroToOne()
      : { zmid: 0, colorscale: colourScale("loss", "paper", "future") };
    const tickvals = range(units.length).filter((u) => u % Math.ceil(units.length / 8) === 0);
    const hovertemplate = "%{z:.3g}<extra></extra>";
    plot("picture-chart", [{ type: "heatmap", z, colorbar: colourBar(literal(name)), hovertemplate, ...scale }], {
      shapes: [highlight("x", "y"), ...encoderEnd()],
      xaxis: stepAxis("step", byId("picture-chart").clientWidth - 170),
      yaxis: axis("unit", {
        tickvals,
        ticktext: tickvals.map((u) => indexed("", units[u])),
        showgrid: false,
        zeroline: false,
      }),
    });
    const overflowed = z.flat().filter((x) => x !== null && !Number.isFinite(x)).length;
    say(
      "picture-note",
      units.length < size && `These are the first ${units.length} of ${size.toLocaleString("en")} units.`,
      overflowed && `It is blank where a value is not finite: ${count(overflowed, "place")}.`,
      means[view.focus] !== null &&
        `At step ${view.focus}, the mean over all units and sequences is ${number(means[view.focus])}.`,
    );
  }

  Object.assign(view, { focus: firstFocus, picture: 0 });
  byId("shades").append(...buttons);
  say("pick-what", !isText ? "step" : run().tokens.some((t) => [...t].length > 1) ? "word" : "character");
  say("reaches-what", run().influenceOn === "x" ? "its input" : "the weights through it");
  truncationControls("link-cut", "link-length");
  watch(["focus", "cut", "length"], drawShades);
  byId("inside").hidden = pictures().length === 0;
  if (pictures().length) {
    menu("picture", "picture", () => pictures().map((picture) => picture.name));
    watch(["focus", "picture"], () =>
      run().attention && view.picture === 0 ? drawAttention() : drawUnits(pictures()[view.picture]),
    );
  }
}
