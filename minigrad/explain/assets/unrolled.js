// Section 1: the backward pass, one step at a time.
{
  let now = T - 1;
  const buttons = tokenButtons("steps", T, go);
  const widest = largest(data.flows.flatMap((flow) => [flow.loss.norm, flow.future.norm, flow.past.norm]));

  const vector = (shown, size) =>
    size ? `[${shown.map(number).join(", ")}${size > shown.length ? ", …" : ""}]` : "nothing";
  const term = (x) => `${x < 0 ? "−" : "+"} ${number(Math.abs(x ?? NaN))}`;
  const clipped = (text, n) => ([...text].length > n ? [...text].slice(0, n - 1).join("") + "…" : text);

  function label(id, ...lines) {
    const texts = [...byId(id).querySelectorAll("text")].slice(-lines.length);
    texts.forEach((text, i) => (text.textContent = lines[i]));
  }

  function arrow(name, norm, scale) {
    const group = byId(`arrow-${name}`);
    group.classList.toggle("empty", !norm);
    group.querySelector("path").style.strokeWidth = 1.5 + (norm ? 7 * Math.sqrt(norm / scale) : 0);
    label(group.id, `|g| ${number(norm)}`);
  }

  function drawStep() {
    const flow = data.flows[now];
    label("box-before", now > 0 ? `step ${now - 1}` : "start");
    label("box-after", now < T - 1 ? `step ${now + 1}` : "end");
    label("box-now", `step ${now}`, isText ? `“${clipped(token(now), 6)}”` : "");
    const target = isText ? ` on “${clipped(token(now + 1), 6)}”` : "";
    label("box-loss", data.scored[now] ? `loss${target}: ${number(data.losses[now])}` : "no loss here");
    for (const name of ["loss", "future", "past"]) arrow(name, flow[name].norm, widest);
    say("dy", vector(flow.loss.shown, flow.loss.size));
    say("ds", vector(flow.future.shown, flow.future.size));
    say("past-via-loss", vector(flow.viaLoss, flow.past.size));
    say("past-via-future", vector(flow.viaFuture, flow.past.size));
    say("past", vector(flow.past.shown, flow.past.size));
  }

  function drawWeight(weight) {
    const own = range(T).map((k) => weight.values[k][k]);
    const later = range(T).map((k) => sum(weight.values.slice(k + 1).map((row) => row[k])));
    const total = (k) => sum(own.slice(k)) + sum(later.slice(k));
    arrow("weight", weight.uses[now], largest(weight.uses));
    label("box-weight", `gradient of ${clipped(weight.name, 11)}`);
    say("element", elementName(weight));
    say("running-caption", `The gradient of ${elementName(weight)}, adding up from right to left`);
    say("sum-before", number(total(now + 1)));
    say("sum-loss", term(own[now]));
    say("sum-future", term(later[now]));
    say("sum-after", number(total(now)));

    const opacity = range(T).map((k) => (k >= now ? 1 : 0.18));
    const bars = (name, y, c) => ({ type: "bar", name, y, marker: { color: colour(c), opacity } });
    const done = range(T).slice(now);
    const line = { color: colour("ink"), width: 2 };
    const running = { name: "sum", x: done, y: done.map(total), mode: "lines+markers", line };
    const whole = { y: range(T).map(total), mode: "lines", line, opacity: 0.15, showlegend: false, hoverinfo: "skip" };
    plot("running-chart", [bars("loss", own, "loss"), bars("future", later, "future"), whole, running], {
      barmode: "relative",
      xaxis: stepAxis("step", "running-chart"),
      yaxis: axis("gradient"),
    });
  }

  function go(step) {
    now = Math.min(T - 1, Math.max(0, step));
    buttons.forEach((button, t) => {
      button.classList.toggle("done", t > now);
      button.setAttribute("aria-pressed", t === now);
    });
    byId("earlier").disabled = now === 0;
    byId("later").disabled = now === T - 1;
    say("step", `t = ${now}`);
    drawStep();
    if (data.weights.length) drawWeight(data.weights[byId("step-weight").value]);
  }

  byId("earlier").onclick = () => go(now - 1);
  byId("later").onclick = () => go(now + 1);
  document.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const taken = event.altKey || event.metaKey || event.ctrlKey || event.target.matches("input, select");
    if (move && !taken) go(now + move);
  });
  if (!data.weights.length) {
    for (const part of [byId("arrow-weight"), byId("box-weight"), byId("element").closest(".equation")]) part.remove();
  }
  weightMenu("step-weight", () => go(now));
  go(now);
}
