"""Saved results as Markdown tables, and as the chart and tables of docs/benchmarks.md."""

import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.families import Family, Setting
from benchmarks.problems import Peak, Problem
from benchmarks.running import Results

FIGURES: dict[str, Callable[[dict[str, float], Any], float]] = {
    "ms": lambda record, row: record["q1"] * 1e3,
    "µs a step": lambda record, row: record["q1"] * 1e6 / row.T,
    "× 1e-7": lambda record, row: record["error"] * 1e7,
    "MB": lambda record, row: record["bytes"] / 1e6,
    "× slower": lambda record, row: record["mean"] / record["quiet"],  # a quartile would hide the stalls
    "GFLOP/s": lambda record, row: record["flops"] / 1e9,
}
LARGE = 1e8  # operations in a row whose share of the FMA peak is shown


def record(results: Results, family: Family, row: Problem, contender: str) -> dict[str, float] | None:
    """The contender's record at its faster thread count."""
    found = [results["rows"].get(str(setting), {}).get(str(row)) for setting in family.settings(contender, row)]
    return min(filter(None, found), key=lambda record: record["q1"], default=None)


def figure(results: Results, family: Family, row: Problem, contender: str) -> float | None:
    found = record(results, family, row, contender)
    return FIGURES[family.unit](found, row) if found else None


def ratio(results: Results, family: Family, row: Problem) -> float | None:
    """The best peer's figure over ours: above 1, we are ahead."""
    ours, *peers = (figure(results, family, row, name) for name in (family.ours, *family.peers))
    best = min((peer for peer in peers if peer is not None), default=None)
    return None if ours is None or best is None else best / ours if ours > 0 else math.inf


def table(results: Results, family: Family) -> str:
    """One line a row. A ratio below the worst row's target, or a figure over the limit, is in bold."""
    lines = []
    for row in family.rows:
        figures = [figure(results, family, row, name) for name in family.contenders]
        line = {f"Row ({family.unit})": f"`{row}`"} | dict(zip(family.contenders, map(_number, figures)))
        if family.limit and (figures[0] or 0) > family.limit:
            line[family.ours] = f"**{line[family.ours]}**"
        if family.peers:
            line["Ratio"] = _times(ratio(results, family, row), family.worst)
        if family.unit == "MB":
            found = [record(results, family, row, name) for name in family.contenders]
            line["Whole process"] = " and ".join(_number(r["process_bytes"] / 1e6 if r else None) for r in found)
        peak = results["rows"].get(str(Setting("minigrad", family.threads, family.avx512)), {})
        if (found_peak := peak.get(str(Peak(dtype=row.dtype)))) and family.unit == "ms" and row.flops() >= LARGE:
            line["Of FMA peak"] = f"{row.flops() / figures[0] * 1e3 / found_peak['flops']:.0%}" if figures[0] else ""
        lines.append(line)
    return _markdown(lines)


def summary(results: Results, families: Iterable[Family]) -> str:
    """Each family that has a target: its geometric mean and its worst row beside that."""
    lines = []
    for family in families:
        if family.limit:
            found = _known(figure(results, family, row, family.ours) for row in family.rows)
            worst, met = max(found, default=None), all(value <= family.limit for value in found)
            columns = "", "", f"{_number(worst)} {family.unit}", f"at most {family.limit:g}"
        elif family.worst:
            found = _known(ratio(results, family, row) for row in family.rows)
            mean, worst = geometric_mean(found) if found else None, min(found, default=None)
            met = (mean or 0) >= (family.mean or 0) and (worst or 0) >= family.worst
            columns = _times(mean), f"{family.mean:g}×" if family.mean else "", _times(worst), f"{family.worst:g}×"
        else:
            continue
        missing = len(family.rows) - len(found)
        verdict = f"{missing} of {len(family.rows)} not measured" if missing else "yes" if met else "**no**"
        absent = [p for p in family.peers if not all(record(results, family, row, p) for row in family.rows)]
        verdict += f", without {' and '.join(absent)}" if absent and not (missing or family.limit) else ""
        headers = "Family", "Geometric mean", "Target", "Worst row", "Its target", "Met"
        lines.append(dict(zip(headers, (family.title, *columns, verdict))))
    return _markdown(lines) if lines else ""


def write_page(results: Results, families: dict[str, Family], page: Path) -> None:
    """Replace what stands between each `<!-- NAME -->` and the next `<!-- end -->`."""
    dates = sorted({record["date"] for rows in results["rows"].values() for record in rows.values()})
    when = dates[0] if len(dates) == 1 else f"{dates[0]} to {dates[-1]}"
    parts = {name: table(results, family) for name, family in families.items()}
    parts["summary"] = summary(results, families.values())
    parts["machine"] = f"{results['machine']['hardware']}. {results['machine']['versions']}. Measured {when}."
    text = page.read_text(encoding="utf-8")
    text = re.sub(r"(<!-- ([\w-]+) -->).*?(<!-- end -->)", lambda m: f"{m[1]}\n{parts[m[2]]}\n{m[3]}", text, flags=re.S)
    page.write_text(text, encoding="utf-8")


def draw_chart(results: Results, families: Iterable[Family], image: Path) -> None:
    """For each family with a target for its mean: a bar for that mean, a dot for each row, a tick for the target."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    ratios = {family.title: (family, _known(ratio(results, family, row) for row in family.rows)) for family in families}
    shown = [(family, found) for family, found in ratios.values() if family.mean and found]
    titles = [f"{family.title}: {geometric_mean(found):.2f}×" for family, found in shown]
    dots = [(value, y) for y, (_, found) in enumerate(shown) for value in found]
    axes = (chart := Figure((8, 1.4 + 0.38 * len(shown)), layout="constrained")).subplots()
    axes.barh(
        titles, [geometric_mean(found) - 1 for _, found in shown], 0.6, 1, color="#9ec5e8", label="geometric mean"
    )
    axes.plot([x for x, _ in dots], [y for _, y in dots], "o", color="#17456e", ms=4, alpha=0.7, label="one row")
    axes.plot([family.mean or 0 for family, _ in shown], titles, "|", color="#c4501b", ms=19, mew=2, label="target")
    axes.axvline(1, color="black", linewidth=1)
    axes.use_sticky_edges = False
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel(f"minigrad's speed over the fastest peer's ({results['machine']['hardware']})")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    chart.legend(loc="outside upper right", ncols=3, frameon=False)
    image.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.hashsalt": "minigrad", "svg.fonttype": "none"}):  # the same results give the same file
        chart.savefig(image, metadata={"Date": None})


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _number(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _times(value: float | None, target: float | None = None) -> str:
    return "–" if value is None else f"**{value:.2f}×**" if target and value < target else f"{value:.2f}×"


def _markdown(lines: list[dict[str, str]]) -> str:
    headers = list(dict.fromkeys(header for line in lines for header in line))
    rows = [headers, *([line.get(header, "") for header in headers] for line in lines)]
    widths = [max(3, *map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        f"| {' | '.join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])} |" for row in rows
    )
