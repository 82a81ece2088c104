"""Small figures and Markdown tables."""

import io

from matplotlib.figure import Figure
from PIL import Image


def panels(count=1, width=6.4, height=3.4):
    """A figure, and its row of axes."""
    figure = Figure(figsize=(width, height), layout="constrained")
    row = figure.subplots(1, count, squeeze=False)[0]
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def save(figure, path):
    """A palette makes the file about a third of the size."""
    drawn = io.BytesIO()
    figure.savefig(drawn, dpi=100)
    palette = Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    palette.save(path, optimize=True)


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
