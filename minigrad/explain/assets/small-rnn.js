// Section 3: an RNN of words, with every matrix in view.
{
  const { words, moments } = data.small;
  const n = moments.length / 2;

  function matrix([name, values, [row, column]]) {
    const entry = (x) => (Math.abs(x) < 0.005 ? "0" : number(Number(x.toFixed(2))));
    const rows = values.map((numbers, i) =>
      element(
        "tr",
        {},
        ...numbers.map((x, j) => element("td", { className: i === row || j === column ? "lit" : "" }, entry(x))),
      ),
    );
    const made = element("table", { className: "matrix" }, element("caption", {}, name), ...rows);
    made.dataset.key = name;
    return made;
  }

  function draw() {
    const { isBackward, t } = moment(view.small, n);
    const pass = isBackward ? "Backward" : "Forward";
    say("small-title", `${pass} through step ${t}, which reads “${words[t]}” and should predict “${words[t + 1]}”`);
    const equations = moments[view.small].map(([meaning, terms]) => {
      const drawn = terms.map((term) => (Array.isArray(term) ? matrix(term) : element("span", {}, term)));
      return element("li", {}, element("p", {}, meaning), element("div", {}, ...drawn));
    });
    byId("small-lines").replaceChildren(...equations);
  }

  player("small-player", "small", n);
  watch(["small"], draw);
}
