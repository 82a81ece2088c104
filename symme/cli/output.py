"""What a command prints, for people and for programs."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Output:
    text: str
    facts: dict[str, Any]

    def json(self) -> str:
        """Strict JSON, which has no such numbers: NaN is null, and ±inf is "inf" or "-inf"."""
        return json.dumps(_strict(self.facts), indent=2, allow_nan=False)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Rows of cells as indented columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(("  " + "   ".join(map(str.ljust, row, widths))).rstrip() for row in rows)


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
