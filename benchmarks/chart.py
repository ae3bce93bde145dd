"""Draws docs/speedups.png from the tables of docs/performance.md: python -m benchmarks.chart"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"

if __name__ == "__main__":
    row = r"^\| ([^|]+) \| [\d,]+ \| SuperSuit[^|]* \| ([\d.]+)"
    names, ratios = zip(*re.findall(row, (DOCS / "performance.md").read_text(), re.M), strict=True)
    figure, axis = plt.subplots(figsize=(8, 4.6), dpi=80, layout="constrained")
    labels = [name.replace("`", "") for name in names]
    axis.bar_label(axis.barh(labels, [float(r) - 1 for r in ratios], left=1), ratios, padding=3)
    axis.set(xscale="log", xlim=(1, 50), xlabel="times as fast as SuperSuit")
    axis.set_xticks([1, 3, 10, 30], ["1", "3", "10", "30"])
    axis.invert_yaxis()
    figure.savefig(DOCS / "speedups.png")
