"""What a command prints, for people and for programs."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

# What a spreadsheet would run as a formula. A plain signed number is harmless.
_FORMULA = re.compile(r"(?![-+]?[0-9]+([.,][0-9]+)?\Z)(\s*[-=+@＝＋－＠]|[\t\r\n])")


@dataclass(frozen=True)
class Output:
    text: str
    facts: dict[str, Any]
    sheet: dict[str, list[Any]] | None = None
    """Columns that are printed as CSV in place of the text."""
    files: dict[str, Callable[[str], None]] = field(default_factory=dict)
    """For each path, what writes it. Nothing is written until the whole run has succeeded."""
    notes: Sequence[str] = ()
    """What the text says of the input, and CSV has no place for."""
    failures: Sequence[str] = ()

    def json(self) -> str:
        """Strict JSON, which has no such numbers: NaN is null, and ±inf is "inf" or "-inf"."""
        return json.dumps(_strict(self.facts), indent=2, allow_nan=False)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Rows of cells as indented columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(("  " + "   ".join(map(str.ljust, row, widths))).rstrip() for row in rows)


def as_csv(sheet: dict[str, list[Any]]) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(inert, sheet))
    writer.writerows(zip(*sheet.values(), strict=True))
    return stream.getvalue()


def inert(text: str) -> str:
    """A user's text as a CSV cell that no spreadsheet runs, whichever delimiter it assumes."""
    pieces = re.split(r"(?<=[;\t\r\n])", text)
    return "".join(f"'{piece}" if _FORMULA.match(piece) else piece for piece in pieces)


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
