"""What `scipy.stats.make_distribution` asks of a continuous distribution."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from symme.distributions.base import Distribution


class _Support(dict[str, Any]):
    """SciPy's frozen distributions call `support()`, while its new ones read it as a mapping."""

    def __call__(self) -> tuple[float, float]:
        return self["endpoints"]


def _both_ways(method: Callable[[Any], tuple[float, float]]) -> property:
    def support(self: Any) -> _Support:
        lower, upper = ends = method(self)
        return _Support(endpoints=ends, inclusive=(lower > -math.inf, upper < math.inf))

    return property(support, doc=method.__doc__)


class RandomVariable(Distribution):
    """Adds the names of SciPy's new interface, which would otherwise invert the cdf by search."""

    __make_distribution_version__ = "1.16.0"
    parameters: ClassVar[tuple[()]] = ()

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__(kind)
        if callable(method := vars(cls).get("support")):
            cls.support = _both_ways(method)  # type: ignore[method-assign, assignment]

    def ccdf(self, x: ArrayLike) -> Any:
        """Another name for `sf`."""
        return self.sf(x)

    def logccdf(self, x: ArrayLike) -> Any:
        """Another name for `logsf`."""
        return self.logsf(x)

    def icdf(self, q: ArrayLike) -> Any:
        """Another name for `ppf`."""
        return self.ppf(q)

    def iccdf(self, q: ArrayLike) -> Any:
        """Another name for `isf`."""
        return self.isf(q)
