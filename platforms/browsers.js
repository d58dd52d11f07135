// Added to a page by browsers.py. It works every control, and reports those that fail or leave the page as it was.
addEventListener("load", async () => {
  const main = document.querySelector("main");
  const shown = (selector) => [...main.querySelectorAll(selector)].filter((part) => part.getClientRects().length);
  const pause = () => new Promise((resolve) => setTimeout(resolve, 20));

  async function mustChange(name, act) {
    const before = main.innerHTML;
    act();
    await pause();
    if (main.innerHTML === before) faults.push(`${name} changed nothing`);
    const nonsense = main.innerText.match(/undefined|NaN|null|\[object/);
    if (nonsense) faults.push(`after ${name}, the page says ${nonsense}`);
  }

  function work(control) {
    if (control.matches("button, [type=checkbox]")) return control.click();
    if (control.matches("select")) control.selectedIndex = control.selectedIndex ? 0 : 1;
    else if (control.type === "range") control.value = control.value === control.max ? control.min : control.max;
    else control.value = control.valueAsNumber + 0.25;
    control.dispatchEvent(new Event("input", { bubbles: true }));
  }

  // "Previous" and "Start again" have nothing to undo at first, and "Play" would go on changing the page.
  const isIdle = (c) =>
    c.disabled || c.matches("[aria-pressed=true], [id$=-play], [aria-disabled=true]") || c.length < 2;
  let controls = 0;
  for (const control of shown("button, select, input")) {
    if (isIdle(control)) continue;
    await mustChange(control.id || control.textContent, () => work(control));
    controls += 1;
  }
  byId("model-next").focus();
  byId("model-next").dispatchEvent(new Event("pointerdown", { bubbles: true }));
  const key = new KeyboardEvent("keydown", { key: "ArrowLeft", bubbles: true });
  await mustChange("the left arrow key", () => byId("model-next").dispatchEvent(key));

  const charts = shown(".chart");
  for (const chart of charts) if (!chart.querySelector(".trace path, image")) faults.push(`${chart.id} is blank`);
  for (const chain of shown(".chain svg"))
    if (chain.getBoundingClientRect().height < 50) faults.push(`${chain.id} is flat`);
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is wider than the window");

  const bytes = new TextEncoder().encode(JSON.stringify({ controls, charts: charts.length, faults }));
  console.log("REPORT " + [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join(""));
});
