"""Draw docs/performance.png from the first table in docs/performance.md. It needs matplotlib."""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parents[1] / "docs"

if __name__ == "__main__":
    rows = re.findall(
        r"(?m)^\| `?([\w.-]+)[^|]*\| ([\d.]+) ms \| \d+ MB", (DOCS / "performance.md").read_text()
    )[::-1]
    figure, axes = pyplot.subplots(figsize=(7, 1.9), layout="constrained")
    colours = ["#3b82f6" if name == "tool-env" else "#9aa4af" for name, _ in rows]
    axes.bar_label(
        axes.barh([name for name, _ in rows], [float(ms) for _, ms in rows], color=colours),
        fmt="%.2f",
        padding=3,
    )
    axes.set_xlabel("CPU milliseconds for a turn, at three turns an episode")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "performance.png", dpi=110)
