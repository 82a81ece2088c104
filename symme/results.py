"""What the results that users hold share: they are immutable, and can be saved and drawn."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from symme.storage.document import write_document
from symme.storage.stored import Stored, stored

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from symme.plotting.canvas import Canvas

Drawings = dict[str, Callable[["Canvas"], object]]
"""For each kind of plot that a result has, the function that draws it."""


class Frozen:
    """Immutable, for a result that is no dataclass. It fills its `__dict__` directly."""

    __slots__ = ()

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(self._refusal())

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(self._refusal())

    def _refusal(self) -> str:
        return f"A {type(self).__name__} cannot be changed."


class Savable(Stored):
    """Something that users hold, and that `symme.load` can return."""

    __slots__ = ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file that `symme.load` reads back exactly.

        Raises
        ------
        InputError
            If the result or the file cannot be written. An existing file is then left as it was.
        """
        write_document(RESULT, self, path)


RESULT = stored(Savable)


class Result(Savable):
    """A result that can also be plotted."""

    __slots__ = ()

    def plot(self, samples: Any = None, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw the result over its samples. `symme.plotting.plot` describes the options."""
        from symme.plotting import plot

        return plot(self, samples, ax, **options)

    def _drawings(self) -> Drawings:
        raise NotImplementedError
