"""Classes that give their own record, and the field that holds any one of them."""

import functools
from typing import Any, ClassVar

from symme.storage.fields import TEXT, Field, FlawError, need, within

_CLASSES: dict[str, type["Stored"]] = {}
"""For each kind, the class that declared it."""


class Stored:
    """Something that a file can hold.

    A class names its kind, as in `class Interval(Domain, kind="interval")`, and gives `_record`.
    """

    __slots__ = ()

    _kind: ClassVar[str | None] = None

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        if kind is not None:
            cls._kind = kind
            _CLASSES[kind] = cls
        elif not cls.__module__.startswith("symme."):
            # Its parent's record would lose whatever a user's subclass adds.
            cls._kind = None

    @classmethod
    def _record(cls) -> Field:
        """How this kind is written and read."""
        raise NotImplementedError


def stored(base: type[Stored]) -> Field:
    """An instance of any subclass of `base`, as its record with the field "kind"."""

    def write(value: Any) -> dict[str, Any]:
        kind = value._kind if isinstance(value, base) else None
        if kind is None:
            advice = ". Call its compute() first" if hasattr(value, "compute") else ""
            raise FlawError(f"a {type(value).__name__} is not a thing that a file can hold{advice}")
        return {"kind": kind, **_record_of(kind).write(value)}

    def read(data: Any) -> Any:
        need(type(data) is dict, "expected an object")
        rest = dict(data)
        kind = within("kind", TEXT.read, rest.pop("kind", None))
        known = kind in _CLASSES and issubclass(_CLASSES[kind], base)
        need(known, f"the kind {kind!r:.40} is unknown here")
        return _record_of(kind).read(rest)

    return Field(write, read)


@functools.cache
def _record_of(kind: str) -> Field:
    return _CLASSES[kind]._record()
