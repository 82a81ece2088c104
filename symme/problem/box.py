"""The support of several variables: an interval for each, under its name."""

import keyword
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from symme.errors import InputError
from symme.problem.limits import MAX_VARIABLES
from symme.problem.supports import Interval, read_interval


@dataclass(frozen=True)
class Box:
    names: tuple[str, ...]
    sides: tuple[Interval, ...]

    @property
    def bounded(self) -> bool:
        return all(side.bounded for side in self.sides)

    def __len__(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        return ", ".join(f"{n} in {side}" for n, side in zip(self.names, self.sides, strict=True))


def is_name(name: Any) -> bool:
    """Whether a formula can use this as the name of a variable."""
    plain = isinstance(name, str) and name.isascii() and name.isidentifier()
    return plain and not keyword.iskeyword(name)


def require_dimension(count: int) -> None:
    if count > MAX_VARIABLES:
        raise InputError(
            f"There are {count} variables, and a joint density takes at most {MAX_VARIABLES}: its"
            " quadrature grows exponentially with their number. Use symme.fit_mixture, which takes"
            " any number."
        )
    if count < 2:
        raise InputError(
            "A support by name is for two or more variables. For one, call it x and give"
            " support=(lower, upper)."
        )


def read_box(support: Mapping[Any, Any]) -> Box:
    require_dimension(len(support))
    names = tuple(key.name if getattr(key, "is_Symbol", False) else key for key in support)
    sides = []
    for name, side in zip(names, support.values(), strict=True):
        if not is_name(name) or names.count(name) > 1:
            raise InputError(
                f"{name!r:.60} cannot name a variable. Use a word of ASCII letters, digits and"
                " underscores, once only."
            )
        try:
            sides.append(read_interval(side))
        except InputError as error:
            raise InputError(f"For {name}: {error}") from None
    return Box(names, tuple(sides))
