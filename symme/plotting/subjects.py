"""What the drawings ask of a result. They know no result class."""

from typing import Any, Protocol, runtime_checkable

from numpy.typing import ArrayLike

from symme._core.numbers import Floats, Integers


class Curve(Protocol):
    """A distribution of one variable. Its functions give a float or an array, as they are given."""

    def support(self) -> tuple[float, float]: ...
    def pdf(self, x: ArrayLike) -> Any: ...
    def cdf(self, x: ArrayLike) -> Any: ...
    def sf(self, x: ArrayLike) -> Any: ...
    def ppf(self, q: ArrayLike) -> Any: ...
    def _legend_name(self) -> str: ...


@runtime_checkable
class OnPoints(Curve, Protocol):
    """A discrete distribution."""

    @property
    def points(self) -> Floats: ...


class WithAtoms(Curve, Protocol):
    """Point masses, and a density for the rest of the probability."""

    @property
    def atoms(self) -> dict[float, float]: ...
    @property
    def smooth(self) -> Curve | None: ...
    @property
    def smooth_share(self) -> float: ...


@runtime_checkable
class Signed(Curve, Protocol):
    """A curve that may dip under zero, so that its quantiles are no guide to where it lies."""

    def distance(self) -> float:
        """The L1 distance from the density that it approximates."""


class Approximate(Signed, Protocol):
    """`Signed`, with the properties that are too costly for `isinstance` to evaluate."""

    @property
    def exact(self) -> Curve: ...
    @property
    def negative_mass(self) -> float: ...


class Gaussians(Protocol):
    """A mixture of Gaussians."""

    @property
    def weights(self) -> Floats: ...
    @property
    def means(self) -> Floats: ...
    @property
    def covariances(self) -> Floats: ...
    @property
    def deviations(self) -> Floats: ...
    @property
    def history(self) -> Floats: ...
    def logpdf(self, x: ArrayLike) -> Any: ...
    def rvs(self, size: int, random_state: int) -> Floats: ...
    def predict(self, x: ArrayLike, /) -> Integers: ...
    def _plane(self) -> "Gaussians": ...
    def _legend_name(self) -> str: ...


class GaussianCurve(Gaussians, Curve, Protocol):
    """A mixture in one variable."""


class Surface(Protocol):
    """A density of two or more variables."""

    @property
    def names(self) -> tuple[str, ...]: ...
    @property
    def discrete(self) -> tuple[str, ...]: ...
    def support(self) -> dict[str, tuple[float, float]]: ...
    def surface(self) -> tuple[Floats, Floats, Floats, Floats]: ...
