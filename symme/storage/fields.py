"""The types of a saved file's values. Each is a pair of functions, to JSON and back."""

import base64
import math
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq
from numpy.typing import ArrayLike

from symme._core.numbers import Exact, Floats, is_infinite, to_float
from symme.errors import SymmeError

_MAX_LISTED = 256
"""A larger array is written as bytes, which are shorter and quicker to read."""
_RATIONAL = re.compile(r"-?[0-9]+(/[1-9][0-9]*)?")


class FlawError(Exception):
    """A value that the format does not allow. `place` gathers the fields that lead to it."""

    def __init__(self, fault: str) -> None:
        super().__init__(fault)
        self.place: list[str] = []


class Field(NamedTuple):
    """How one type of value is written as JSON data, and read back with checks."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]
    required: bool = True


Getter = str | Callable[[Any], Any]


def need(condition: object, fault: str) -> None:
    if not condition:
        raise FlawError(fault)


def need_shape(name: str, array: ArrayLike, *shape: int) -> None:
    need(np.shape(array) == shape, f"{name} has the shape {np.shape(array)} in place of {shape}")


def record(build: Callable[..., Any], /, **fields: Field | tuple[Field, Getter]) -> Field:
    """A JSON object. `build` takes the fields by name.

    A field is written from the attribute of its name, or by the getter given with it: a dotted
    name or a function.
    """
    table = {
        name: (given, name) if isinstance(given, Field) else given for name, given in fields.items()
    }

    def write(value: Any) -> dict[str, Any]:
        written = {}
        for name, (field, get) in table.items():
            part = (operator.attrgetter(get) if isinstance(get, str) else get)(value)
            if part is not None or field.required:
                written[name] = field.write(part)
        return written

    def read(data: Any) -> Any:
        need(type(data) is dict, "expected an object")
        for name in data.keys() - table.keys():
            raise FlawError(f"the field {name!r:.40} is unknown")
        parts = dict.fromkeys(table)
        for name, (field, _) in table.items():
            if name in data:
                parts[name] = within(name, field.read, data[name])
            else:
                need(not field.required, f"the field {name!r} is missing")
        try:
            return build(**parts)
        except SymmeError as error:
            raise FlawError(str(error).rstrip(".")) from None

    return Field(write, read)


def variants(kind_of: Callable[[Any], str], /, **records: Field) -> Field:
    """One of several records, named by its field "kind"."""

    def write(value: Any) -> dict[str, Any]:
        kind = kind_of(value)
        return {"kind": kind, **records[kind].write(value)}

    def read(data: Any) -> Any:
        need(type(data) is dict, "expected an object")
        rest = dict(data)
        return records[within("kind", one_of(records).read, rest.pop("kind", None))].read(rest)

    return Field(write, read)


def within(name: str, read: Callable[[Any], Any], data: Any) -> Any:
    """Read a field, and add its name to the place of any flaw in it."""
    try:
        return read(data)
    except FlawError as flaw:
        flaw.place.insert(0, name)
        raise


def optional(field: Field) -> Field:
    """A value that may be None. A record then leaves it out, and a list holds null."""
    return Field(
        lambda value: None if value is None else field.write(value),
        lambda data: None if data is None else field.read(data),
        required=False,
    )


def listed(field: Field, least: int = 0, most: float = math.inf) -> Field:
    """A JSON list of `least` to `most` values, read as a tuple."""

    def read(data: Any) -> tuple[Any, ...]:
        need(type(data) is list, "expected a list")
        need(least <= len(data) <= most, f"a list of {len(data)} is too short or too long")
        return tuple(map(field.read, data))

    return Field(lambda values: list(map(field.write, values)), read)


def mapping(key: Field, value: Field) -> Field:
    """A dict, as a list of pairs, since a JSON object has no order."""

    def read_pair(data: Any) -> tuple[Any, Any]:
        need(type(data) is list and len(data) == 2, "expected a pair")
        return key.read(data[0]), value.read(data[1])

    pairs = listed(Field(lambda pair: [key.write(pair[0]), value.write(pair[1])], read_pair))
    return Field(lambda given: pairs.write(given.items()), lambda data: dict(pairs.read(data)))


def checked(field: Field, holds: Callable[[Any], object], expected: str) -> Field:
    def read(data: Any) -> Any:
        value = field.read(data)
        need(holds(value), f"expected {expected}")
        return value

    return field._replace(read=read)


def one_of(names: Iterable[str]) -> Field:
    known = tuple(names)
    return checked(TEXT, known.__contains__, f"one of {', '.join(known):.200}")


def whole(least: int, most: int = 2**53) -> Field:
    """An integer. The default limit is where floats stop holding every integer."""

    def fits(value: float) -> bool:
        return least <= value <= most and value % 1 == 0

    number = checked(FLOAT, fits, f"a whole number from {least} to {most}")
    return Field(int, lambda data: int(number.read(data)))


def _write_float(value: float) -> float | str:
    value = float(value)
    # Some JSON tools drop the sign of a zero.
    return value if math.isfinite(value) and repr(value) != "-0.0" else repr(value)


def _read_float(data: Any) -> float:
    need(type(data) in (float, int) or data in ("inf", "-inf", "nan", "-0.0"), "expected a number")
    return float(data)


def _write_exact(value: Exact) -> float | str:
    near = to_float(value)
    return _write_float(near) if near == value else str(mpq(value))


def _read_exact(data: Any) -> Exact:
    if type(data) is str and _RATIONAL.fullmatch(data):
        return mpq(data)
    value = _read_float(data)
    need(not math.isnan(value), "expected a number")
    return value if math.isinf(value) else mpq(value)


def _nested(field: Field, dimensions: int, kind: type) -> Field:
    for _ in range(dimensions):
        field = listed(field)

    def read(data: Any) -> Any:
        array = np.array(field.read(data), dtype=object)
        need(array.ndim == dimensions, "expected rows of equal length")
        return array.astype(kind, copy=False)

    return Field(lambda array: field.write(np.asarray(array).tolist()), read)


def exacts(dimensions: int) -> Field:
    return _nested(EXACT, dimensions, object)


def floats(dimensions: int, finite: bool = True) -> Field:
    """An array: nested lists if it is small, and otherwise its bytes."""
    small = _nested(FLOAT, dimensions, np.float64)
    large = record(_unpack, shape=listed(whole(0), dimensions, dimensions), bytes=(TEXT, _pack))

    def write(values: ArrayLike) -> Any:
        array = np.asarray(values, dtype=np.float64)
        # Nested lists would lose the shape of an empty matrix.
        short = array.size <= _MAX_LISTED and (array.size or array.ndim == 1)
        return (small if short else large).write(array)

    array = Field(write, lambda data: (large if type(data) is dict else small).read(data))
    return checked(array, lambda a: np.isfinite(a).all(), "finite numbers") if finite else array


def integers(least: int, most: int, dimensions: int = 1) -> Field:
    array = checked(
        floats(dimensions),
        lambda values: ((least <= values) & (values <= most) & (values % 1 == 0)).all(),
        f"whole numbers from {least} to {most}",
    )
    return Field(array.write, lambda data: array.read(data).astype(np.int64))


def _pack(array: Floats) -> str:
    return base64.b64encode(array.astype("<f8", copy=False).tobytes()).decode("ascii")


def _unpack(shape: tuple[int, ...], bytes: str) -> Floats:
    try:
        values = np.frombuffer(base64.b64decode(bytes, validate=True), "<f8")
        return values.reshape(shape).astype(np.float64)
    except ValueError:
        raise FlawError(f"the bytes are not those of an array of shape {shape}") from None


_ANY = Field(lambda value: value, lambda data: data)
TEXT = checked(_ANY, lambda data: type(data) is str, "text")._replace(write=str)
FLAG = checked(_ANY, lambda data: type(data) is bool, "true or false")._replace(write=bool)
FLOAT = Field(_write_float, _read_float)
FINITE = checked(FLOAT, math.isfinite, "a finite number")
POSITIVE = checked(FINITE, lambda value: value > 0, "a positive number")
END = Field(_write_exact, _read_exact)
"""An exact number, or ±inf."""
EXACT = checked(END, lambda value: not is_infinite(value), "a finite number")


def deferred(find: Callable[[], Field]) -> Field:
    """A field whose module loads on first use, or that holds records of its own kind."""
    return Field(lambda value: find().write(value), lambda data: find().read(data))
