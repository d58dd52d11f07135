"""The medians of runs, as Markdown tables and as a chart."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.families import Family
from benchmarks.running import Figures, Run

Runs = Sequence[Run]
Ratios = dict[str, list[float]]  # for each kind of vectors, one ratio for each row


def widths(runs: Runs) -> list[str]:
    return list(dict.fromkeys(width for run in runs for width in run["figures"]))


def measured(runs: Runs, width: str, name: str, row: str) -> list[Figures]:
    """The row's figures in each run that has it."""
    return [found for run in runs if (found := run["figures"].get(width, {}).get(name, {}).get(row))]


def ratio(found: list[Figures], family: Family, ours: str) -> float | None:
    """The best peer's figure over ours. It is taken within each run, since a machine's speed drifts between runs."""
    peers = [[figures[peer] for peer in family.peers if peer in figures] for figures in found]
    ratios = [min(theirs) / figures[ours] for figures, theirs in zip(found, peers) if theirs and figures[ours] > 0]
    return median(ratios) if ratios else None


def table(runs: Runs, name: str, family: Family) -> str:
    """For each row, its figures with the widest vectors, and its ratios with each kind."""
    lines = []
    for row in map(str, family.rows):
        found = {width: figures for width in widths(runs) if (figures := measured(runs, width, name, row))}
        line = {f"Row ({family.unit})": f"`{row}`"}
        for column in *family.ours, *family.peers:
            values = [figures[column] for figures in found.get(widths(runs)[0], []) if column in figures]
            line[column] = _number(median(values)) if values else "–"
        for i, ours in enumerate(family.ours):
            for width, figures in found.items():
                value = ratio(figures, family, ours)
                line[f"Ratio{f' {ours}' if i else ''}, {width}"] = f"{value:.2f}×" if value else "–"
        lines.append(line)
    return _markdown(lines)


def speeds(runs: Runs, families: Mapping[str, Family]) -> dict[str, tuple[Family, Ratios]]:
    """The ratios of each kind of work. A family with a row missing is left out, since its mean would mislead."""
    found = {}
    for name, family in families.items():
        for i, ours in enumerate(family.ours if family.is_speed and not family.slow else ()):
            each = {
                w: [ratio(measured(runs, w, name, str(r)), family, ours) for r in family.rows] for w in widths(runs)
            }
            if whole := {width: ratios for width, ratios in each.items() if all(ratios)}:
                found[family.title + f", {ours}" * (i > 0)] = family, whole
    return found


def headline(runs: Runs, families: Mapping[str, Family]) -> str:
    """For each kind of work, the geometric mean of its ratios, and the lowest of them."""
    lines = []
    for title, (family, ratios) in speeds(runs, families).items():
        line = {"Work": title, "Against the fastest of": ", ".join(family.peers)}
        for width, values in ratios.items():
            line[f"{width} (worst row)"] = f"{geometric_mean(values):.2f}× ({min(values):.2f}×)"
        lines.append(line)
    return _markdown(lines) if lines else ""


def draw_chart(runs: Runs, families: Mapping[str, Family], image: Path) -> None:
    """For each kind of work and of vectors, a bar for the geometric mean and a dot for each row."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    shown, kinds = speeds(runs, families), widths(runs)
    axes = (chart := Figure((8, 1.4 + 0.42 * len(shown)), layout="constrained")).subplots()
    height = 0.76 / len(kinds)
    for i, (width, colour) in enumerate(zip(kinds, ("#7fb2e0", "#f2bd82"))):
        shift = (i - (len(kinds) - 1) / 2) * height
        bars = {y + shift: ratios[width] for y, (_, ratios) in enumerate(shown.values()) if width in ratios}
        means = [geometric_mean(values) - 1 for values in bars.values()]
        axes.barh(list(bars), means, height, left=1, color=colour, label=f"geometric mean, {width}")
        dots = [(value, y) for y, values in bars.items() for value in values]
        axes.plot(*zip(*dots), "o", color="#17456e", ms=3, alpha=0.7, label=None if i else "one row")
    axes.axvline(1, color="black", linewidth=1)
    axes.use_sticky_edges = False
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel(f"minigrad's speed over the fastest peer's\n{runs[0]['processor']}")
    axes.set_yticks(range(len(shown)), list(shown))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    chart.legend(loc="outside upper right", ncols=3, frameon=False)
    with rc_context({"svg.hashsalt": "minigrad", "svg.fonttype": "none"}):  # the same runs give the same file
        chart.savefig(image, metadata={"Date": None})


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _markdown(lines: list[dict[str, str]]) -> str:
    headers = list(dict.fromkeys(header for line in lines for header in line))
    rows = [headers, *([line.get(header, "–") for header in headers] for line in lines)]
    sizes = [max(3, *map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * sizes[0], *("-" * (size - 1) + ":" for size in sizes[1:])])
    return "\n".join(f"| {' | '.join([row[0].ljust(sizes[0]), *map(str.rjust, row[1:], sizes[1:])])} |" for row in rows)
