"""The methods that results share, though the layers above carry them out."""

import importlib
import os
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Frozen:
    """Immutable, for a result that is no dataclass. It fills its `__dict__` directly."""

    __slots__ = ()

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(self._refusal())

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(self._refusal())

    def _refusal(self) -> str:
        return f"A {type(self).__name__} cannot be changed."


class Savable:
    """Something that users hold."""

    __slots__ = ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file that `symme.load` reads back exactly."""
        above("files.saving").save(self, path)


class Result(Savable):
    """One that has a density to draw."""

    __slots__ = ()

    def plot(self, samples: Any = None, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw the result over its samples. `symme.plotting.plot` describes the options."""
        return above("plotting").plot(self, samples, ax, **options)


def above(module: str) -> Any:
    """A module of a higher layer, loaded when a user first asks for what it does."""
    return importlib.import_module(f"symme.{module}")
