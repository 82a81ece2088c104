"""A sketch's state as plain data. docs/online.md describes the fields."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symme._core.numbers import EPSILON, Exact, Floats, is_infinite
from symme.errors import InputError
from symme.online.power_sums import Doubt
from symme.problem.domains import LARGEST_END, Interval
from symme.problem.moments import read_order
from symme.problem.tally import COUNT, RANGE, empty_tally, range_of

VERSION = 1
_FIELDS = ("version", "order", "support", "count", "weighted", "range", "sums", "doubt")


def write_record(tally: Floats, doubt: Doubt | None, support: Interval | None) -> dict[str, Any]:
    errors = doubt and {"range": [doubt.lowest, doubt.highest], "errors": doubt.errors.tolist()}
    return {
        "version": VERSION,
        "order": len(tally) - 3,
        "support": support and [_spelled(support.lower), _spelled(support.upper)],
        "count": float(tally[COUNT, 0]),
        "weighted": float(tally[COUNT, 1]),
        "range": tally[RANGE].tolist() if tally[0, 0] else None,
        "sums": tally[:-2].tolist(),
        "doubt": errors,
    }


def read_record(record: Any) -> tuple[Floats, Doubt | None, Any]:
    """The tally, its doubt, and the support as it was written."""
    _require(isinstance(record, Mapping), f"it is a {type(record).__name__}, not a dict")
    _require(record.get("version") == VERSION, f"its version is not {VERSION}")
    _require(set(record) == set(_FIELDS), f"its fields are not {', '.join(_FIELDS)}")
    order = read_order(record["order"])
    tally = empty_tally(order)
    tally[:-2] = _numbers(record, "sums", (order + 1, 2))
    tally[COUNT, 0] = count = _numbers(record, "count", ())
    tally[COUNT, 1] = weighted = _numbers(record, "weighted", ())
    _require(0 <= weighted <= count, "it has more weighted samples than samples")
    weight, (highs, lows) = tally[0, 0], abs(tally[:-2]).T
    _require(weight >= 0 and count >= 0, "its count or weight is negative")
    _require(count > 0 or not weight, "it has weight but no samples")
    _require((record["range"] is None) == (not weight), "it has only one of range and weight")
    if weight:
        tally[RANGE] = _range(record)
    doubt, slack = None, np.zeros(order + 1)
    if (given := record["doubt"]) is not None:
        _require(isinstance(given, Mapping), "its doubt is not a dict")
        doubt = Doubt(*_range(given), _numbers(given, "errors", (order + 1,)))
        lowest, highest = range_of(tally)
        _require(lowest <= doubt.lowest <= doubt.highest <= highest, "its doubt is out of range")
        _require((doubt.errors >= 0).all(), "an error is negative")
        slack = doubt.on(lowest, highest)
    possible = (highs <= weight * (1 + 1e-9) + slack).all() and (lows <= EPSILON * highs).all()
    _require(possible, "no samples have its sums")
    return tally, doubt, record["support"]


def _spelled(end: Exact) -> float | str:
    """A float if that is exact and finite, and otherwise text such as "1/3" or "inf"."""
    return float(end) if float(end) == end and not is_infinite(end) else str(end)


def _numbers(record: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> Floats:
    fault = f"its {name} must be " + (f"finite numbers of shape {shape}" if shape else "a number")
    entries = np.array(record.get(name), dtype=object)
    _require(entries.shape == shape, fault)
    _require(all(type(x) in (int, float) and abs(x) < 1e300 for x in entries.flat), fault)
    return entries.astype(np.float64)


def _range(record: Mapping[str, Any]) -> tuple[float, float]:
    lowest, highest = _numbers(record, "range", (2,)).tolist()
    _require(-LARGEST_END <= lowest <= highest <= LARGEST_END, "a range is reversed or too large")
    return lowest, highest


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise InputError(f"This is not a sketch as to_dict() writes one: {fault}.")
