"""A sketch's state, as `to_dict` and a saved file hold it, and the one check of it."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symme._core.numbers import EPSILON, Exact, Floats, is_infinite
from symme.errors import InputError
from symme.online.power_sums import Doubt
from symme.online.scales import LINEAR_ORDER, LOG_ORDER, Scales, Side
from symme.problem.domains import LARGEST_END, Interval, read_interval
from symme.problem.limits import MAX_ORDER
from symme.problem.samples import require_within
from symme.problem.tally import NO_RANGE, Tally
from symme.storage.fields import (
    FINITE,
    FLAG,
    FLOAT,
    Field,
    FlawError,
    checked,
    floats,
    listed,
    need,
    need_shape,
    optional,
    record,
    whole,
)

VERSION = 1
_SCALARS = frozenset({float, int, str, type(None)})
_LARGEST = 1e300
"""A larger count or sum could overflow in a merge."""
_SLACK = 1e-9
"""The share by which rounding may carry a sum of w·T_j past the sum of the weights."""


class State(NamedTuple):
    tally: Tally
    doubt: Doubt | None
    support: Interval | None
    scales: Scales | None = None
    """For a sketch without an order, all its sums. The tally is then their linear one."""


def as_dict(state: State) -> dict[str, Any]:
    """The state as plain data. docs/online.md describes the fields."""
    tally, doubt, support, scales = state
    fields = {
        "version": VERSION,
        "order": tally.order,
        "support": support and [_spelled(support.lower), _spelled(support.upper)],
        "count": tally.count,
        "weighted": tally.weighted,
        "range": list(tally.range) if tally.weight else None,
        "sums": tally.pairs.tolist(),
        "doubt": doubt
        and {"range": [doubt.lowest, doubt.highest], "errors": doubt.errors.tolist()},
    }
    if scales is not None:
        fields.update(order=None, sums=tally.sums.tolist(), scales=_SCALES.write(scales))
    return fields


def from_dict(data: object) -> State:
    """The inverse of `as_dict`."""
    try:
        need(isinstance(data, Mapping), f"it is a {type(data).__name__}, not a dict")
        fields = _as_json(data)
        return (_SCALES_DICT if "scales" in fields else _DICT).read(fields)
    except (FlawError, OverflowError) as flaw:
        place = "".join(f"in {name}, " for name in getattr(flaw, "place", ()))
        raise InputError(f"This is not a sketch as to_dict() writes one: {place}{flaw}.") from None


def saved_state() -> Field:
    """The state in a saved file, which has its own version and leaves out what is None."""
    from symme.problem.records import INTERVAL

    return record(
        _checked_state,
        support=optional(INTERVAL),
        count=(_NUMBER, "tally.count"),
        weighted=(_NUMBER, "tally.weighted"),
        range=(optional(_RANGE), lambda state: state.tally.range if state.tally.weight else None),
        sums=(floats(2), "tally.pairs"),
        doubt=optional(_DOUBT),
        scales=optional(_SCALES),
    )


def _checked_state(
    support: Interval | None,
    count: float,
    weighted: float,
    range: tuple[float, float] | None,
    sums: Floats,
    doubt: Doubt | None,
    scales: Scales | None = None,
) -> State:
    """The state with these fields, if any samples could have led to it."""
    need(0 < len(sums) <= MAX_ORDER + 1, "it has too few or too many sums")
    need(sums.shape[1] == 2, "its sums are not pairs")
    tally = Tally.of_sums(sums, range or NO_RANGE, count, weighted)
    weight, (lowest, highest) = tally.weight, tally.range
    need(0 <= weight < _LARGEST, "its weight is negative or too large")
    need(weighted <= count, "it has more weighted samples than samples")
    need(count > 0 or not weight, "it has weight but no samples")
    need((range is None) == (not weight), "it has only one of range and weight")
    slack = [0.0] * len(sums)
    if doubt is not None:
        need_shape("errors", doubt.errors, len(sums))
        need(lowest <= doubt.lowest and doubt.highest <= highest, "its doubt is out of range")
        slack = doubt.on(lowest, highest).tolist()
    for (high, low), error in zip(sums.tolist(), slack, strict=True):
        possible = abs(high) <= weight * (1 + _SLACK) + error and abs(low) <= EPSILON * abs(high)
        need(possible, "no samples have its sums")
    if support is not None:
        require_within(lowest, highest, support)
    if scales is None:
        return State(tally, doubt, support)
    need(tally.order == LINEAR_ORDER and doubt is None, "its sums do not go with its scales")
    parts = scales.zero + sum(side.tally.weight for side in scales.sides)
    need(abs(parts - weight) <= _SLACK * weight, "its signs' weights do not add up")
    need(
        scales.norm <= weight * (1 + _SLACK) and (scales.norm or not weight),
        "no weights have its norm",
    )
    signed = [side.sign * side.ends[:, 0] for side in scales.sides if side.tally.weight]
    need(all(lowest <= x.min() and x.max() <= highest for x in signed), "an end is out of range")
    scales.linear.packed[:] = tally.packed
    return State(scales.linear, None, support, scales)


def _read_scales(
    zero: float, norm: float, fractional: bool, ambiguous: bool, **signs: dict[str, Any] | None
) -> Scales:
    """The scales but for their linear tally."""
    scales = Scales.empty()
    scales.zero, scales.norm = zero, norm
    scales.fractional, scales.ambiguous = fractional, ambiguous
    for side, fields in zip(scales.sides, (signs["positive"], signs["negative"]), strict=True):
        if fields is None:
            continue
        sums, ends = np.array(fields["sums"]), np.array(fields["ends"])
        most = sums[0] * (1 + _SLACK)
        need(0 < most < _LARGEST and abs(sums).max() <= most, "no samples have a sign's sums")
        need(ends.min() > 0 and ends[:, 1].max() <= most, "no samples have a sign's ends")
        need(abs(np.log(ends[:, 0]) - fields["range"]).max() < _SLACK, "a sign's range is wrong")
        side.tally.packed[:], side.ends[:] = Tally.of_sums(sums, fields["range"]).packed, ends
    return scales


def _side(index: int, scales: Scales) -> Side | None:
    return side if (side := scales.sides[index]).tally.weight else None


def _checked_scales_dict(version: int, order: None, sums: Sequence[float], **fields: Any) -> State:
    return _checked_dict(version, len(sums) - 1, sums=[[high, 0.0] for high in sums], **fields)


def _checked_dict(
    version: int, order: int, support: object, sums: Sequence[Sequence[float]], **fields: Any
) -> State:
    need(len(sums) == order + 1, "its order does not match its sums")
    interval = None if support is None else read_interval(support)
    return _checked_state(interval, sums=np.array(sums), **fields)


def _spelled(end: Exact) -> float | str:
    """A float if that is exact and finite, and otherwise text such as "1/3" or "inf"."""
    return float(end) if float(end) == end and not is_infinite(end) else str(end)


def _as_json(data: Any) -> Any:
    """The data with lists and dicts for the tuples, arrays and mappings of other serialisers."""
    if type(data) in _SCALARS:
        return data
    if type(data) in (list, tuple):
        return list(map(_as_json, data))
    if isinstance(data, Mapping):
        return {name: _as_json(entry) for name, entry in data.items()}
    return data.tolist() if isinstance(data, np.ndarray | np.generic) else data


def _nullable(field: Field) -> Field:
    return optional(field)._replace(required=True)


_NUMBER = checked(
    FLOAT, lambda value: 0 <= value < _LARGEST, "a finite number that is not negative"
)
_RANGE = checked(
    listed(FLOAT, 2, 2),
    lambda ends: -LARGEST_END <= ends[0] <= ends[1] <= LARGEST_END,
    f"ends in order, within ±{LARGEST_END}",
)
_DOUBT = record(
    lambda range, errors: Doubt(range[0], range[1], np.array(errors)),
    range=(_RANGE, lambda doubt: (doubt.lowest, doubt.highest)),
    errors=listed(_NUMBER),
)
_SIDE = record(
    dict,
    ends=listed(listed(_NUMBER, 2, 2), 2, 2),
    range=(_RANGE, "tally.range"),
    sums=(listed(FINITE, LOG_ORDER + 1, LOG_ORDER + 1), "tally.sums"),
)
_SCALES = record(
    _read_scales,
    zero=_NUMBER,
    norm=_NUMBER,
    fractional=FLAG,
    ambiguous=FLAG,
    positive=(optional(_SIDE), functools.partial(_side, 0)),
    negative=(optional(_SIDE), functools.partial(_side, 1)),
)
_SHARED: dict[str, Any] = {
    "version": whole(VERSION, VERSION),
    "support": _nullable(Field(list, lambda ends: ends)),
    "count": _NUMBER,
    "weighted": _NUMBER,
    "range": _nullable(_RANGE),
    "doubt": _nullable(_DOUBT),
}
_DICT = record(
    _checked_dict, order=whole(0, MAX_ORDER), sums=listed(listed(FLOAT, 2, 2), 1), **_SHARED
)
_SCALES_DICT = record(
    _checked_scales_dict,
    order=_nullable(checked(FLOAT, lambda order: False, "null")),
    sums=listed(FLOAT, 1),
    scales=_SCALES,
    **_SHARED,
)
