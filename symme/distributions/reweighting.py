"""The weights that `reweight` returns."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import Floats, quietly, to_float, to_floats
from symme.distributions.report import Report, account
from symme.errors import InputError
from symme.problem.arguments import read_floats
from symme.problem.problem import Problem
from symme.problem.row_weights import RowWeights, read_row_weights, state_logs
from symme.problem.rows import Block, deviations_of, means_of, require_defined, vanishes
from symme.problem.table import Source, Table
from symme.results import Frozen, Savable
from symme.solvers.blocks import entropies, log_masses
from symme.solvers.solution import FiniteSolution
from symme.storage.fields import (
    FINITE,
    FLAG,
    FLOAT,
    TEXT,
    Field,
    floats,
    listed,
    mapping,
    need,
    need_shape,
    optional,
    record,
    whole,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Reweighting(Frozen, Savable, kind="reweighting"):
    """Weights w = q·exp(-λ0 - Σ λr·gr) on the rows of a table, where q is the prior or 1.

    It refers to the table, which must not change while it is in use. A saved file holds nothing of
    any single row, so a loaded result gives weights only through `weights_for`.

    Attributes
    ----------
    weights : ndarray
        In the order of the rows. They sum to 1.
    effective_size : float
        Kish's effective number of rows, 1 / Σ w².
    names : tuple of str
        The constraints, as written.
    multipliers : ndarray
        λ0 … λk, for a prior that sums to 1. A constraint that follows from earlier ones has 0.
    report : Report
        The residuals, the estimated error and the route that found it.

    Examples
    --------
    >>> import symme
    >>> result = symme.reweight({"age": [20, 30, 40], "pay": [1, 2, 6]}, {"age": 33})
    >>> print(f"{result.effective_size:.2f} {result.expect('pay'):.2f}")
    2.64 3.78
    """

    names: tuple[str, ...]
    _solution: FiniteSolution | None
    _prior_text: str | None
    _has_prior: bool
    _count: int

    def __init__(self, solution: FiniteSolution, prior_text: str | None, has_prior: bool) -> None:
        self.__dict__.update(
            _solution=solution,
            names=solution.problem.names,
            _prior_text=prior_text,
            _has_prior=has_prior,
        )
        self.__dict__["_count"] = len(self.weights)

    @property
    def solution(self) -> FiniteSolution:
        """What the solver found."""
        if self._solution is None:
            raise InputError(
                "A reweighting is saved without its rows. Call weights_for(table) with them."
            )
        return self._solution

    @property
    def problem(self) -> Problem:
        """The constraints, rows, prior and values that were solved for."""
        return self.solution.problem

    @functools.cached_property
    def weights(self) -> Floats:
        return _normalised(self._logs)

    @functools.cached_property
    def effective_size(self) -> float:
        return float(1 / (self.weights @ self.weights))

    @functools.cached_property
    def multipliers(self) -> Floats:
        values = to_floats(self.solution.multipliers())
        values.flags.writeable = False
        return values

    @functools.cached_property
    def report(self) -> Report:
        return account(self.solution)

    def entropy(self) -> float:
        """Shannon's entropy -Σ w·log w, in nats."""
        return self._entropies[0]

    def relative_entropy(self) -> float:
        """-Σ w·log(w/q), which the weights maximise. With no prior it is `entropy`."""
        return self._entropies[1]

    def means(self) -> Floats:
        """The mean of each constraint as written, under the weights."""
        return self._after.copy()

    @quietly
    def expect(self, func: "str | Callable[[Any], ArrayLike] | ArrayLike") -> float:
        """The weighted mean of a quantity.

        Parameters
        ----------
        func : str, callable or array_like
            A formula over any of the table's columns; a function of the table that gives a value
            for each row; or those values.

        Returns
        -------
        float
        """
        weights, source = self.weights, self._domain.source
        if isinstance(func, str) or hasattr(func, "free_symbols"):
            table = source.table([text := str(func)])
            table.require_labels()
            formulas = table.formulas([text])
            require_defined(formulas, table, self._logs)
            return float(means_of(table, formulas, self._logs)[0])
        values = read_floats(func(source.data) if callable(func) else func)
        if values.shape != weights.shape:
            raise InputError(
                f"Expected a value for each of {len(weights):,} rows, not {values.shape}."
            )
        if (unfit := ~np.isfinite(values) & (weights > 0)).any():
            raise InputError(
                f"Row {unfit.argmax()} (counting from 0) has a missing or infinite value."
            )
        return float(weights[weights > 0] @ values[weights > 0])

    @quietly
    def weights_for(self, table: object, prior: "str | ArrayLike | None" = None) -> Floats:
        """The weights that the same multipliers give to any rows. They sum to 1.

        Parameters
        ----------
        table : frame, mapping or array
            It needs the columns that the constraints name.
        prior : sequence or formula, optional
            The base weights of these rows. A prior that was a column or formula is used again.

        Returns
        -------
        ndarray
        """
        prior = self._prior_text if prior is None else prior
        if prior is None and self._has_prior:
            raise InputError("These weights rest on a prior, so give the prior of these rows too.")
        source = Source(table)
        domain = source.table(self.names)
        formulas = domain.formulas(self.names)
        logs = state_logs(domain, read_row_weights(prior, source, domain.count))
        require_defined(formulas, domain, logs)
        for face in self._faces:
            kept = vanishes(domain, formulas, face, logs)
            logs = np.where(kept, 0.0 if logs is None else logs, -np.inf)
        slopes, centres = self.multipliers[1:], self._after[:, None]

        def log_weights(block: Block) -> Floats:
            return (0 if block.logs is None else block.logs) - slopes @ (block.table - centres)

        found = domain.gather(formulas, log_weights, logs, -np.inf)
        if found.max() == -np.inf:
            raise InputError("The targets give every one of these rows a weight of 0.")
        return _normalised(found - found.max())

    def table(self) -> dict[str, list[Any]]:
        """The means before and after, as columns that `pandas.DataFrame` takes.

        Returns
        -------
        dict
            For each "constraint": its mean "before" (under the prior) and "after"; the "lower" and
            "upper" end of its target, equal for a plain value; its "std" before; its "multiplier".
        """
        before, deviations = self._before
        columns = {"before": before, "after": self._after, "lower": self._targets[0]}
        columns |= {
            "upper": self._targets[1],
            "std": deviations,
            "multiplier": self.multipliers[1:],
        }
        return {"constraint": list(self.names), **{k: v.tolist() for k, v in columns.items()}}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how far each mean is from its target, before and after. This needs matplotlib.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, that of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from symme.plotting.balance import draw_balance

        return draw_balance(self.table(), ax)

    def __repr__(self) -> str:
        return f"<Reweighting of {self._count:,} rows: effective size {self.effective_size:.6g}>"

    def __str__(self) -> str:
        rows = [["constraint", "target", "before", "after", "multiplier"]]
        for name, before, after, lower, upper, _, slope in zip(*self.table().values(), strict=True):
            target = f"{lower:.6g}" + ("" if lower == upper else f" to {upper:.6g}")
            rows.append([name, target, f"{before:.6g}", f"{after:.6g}", f"{slope:.6g}"])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        title = (
            f"Weights on {self._count:,} rows, with an effective size of {self.effective_size:,.1f}"
        )
        return "\n".join([title, *lines])

    @property
    def _domain(self) -> Table:
        assert isinstance(self.problem.domain, Table)
        return self.problem.domain

    @functools.cached_property
    def _logs(self) -> Floats:
        return log_masses(self.solution)

    @functools.cached_property
    def _entropies(self) -> tuple[float, float]:
        return entropies(self.solution, self._logs)

    @functools.cached_property
    def _after(self) -> Floats:
        return self.solution.means()

    @functools.cached_property
    def _before(self) -> Floats:
        """The means and standard deviations under the prior as it was given."""
        prior, formulas = self.problem.prior, self.problem.stated_formulas
        logs = prior.stated if isinstance(prior, RowWeights) else None
        means = means_of(self._domain, formulas, logs)
        return np.array([means, deviations_of(self._domain, formulas, logs, means)])

    @functools.cached_property
    def _targets(self) -> Floats:
        targets = self.problem.targets
        values = to_floats(targets.values if targets.measured is None else targets.measured)[1:]
        ends = np.array([values, values])
        for r, bounds in enumerate(targets.bounds):
            if bounds is not None:
                ends[:, r] = list(map(to_float, bounds))
        return ends

    @functools.cached_property
    def _faces(self) -> tuple[Floats, ...]:
        return self.problem.prior.faces if isinstance(self.problem.prior, RowWeights) else ()

    @classmethod
    def _record(cls) -> Field:
        def build(**saved: Any) -> Reweighting:
            count = len(saved["names"])
            for vector in (saved["multipliers"], *saved["faces"]):
                need_shape("a list with an entry for 1 and each constraint", vector, count + 1)
            need_shape("after", saved["after"], count)
            need_shape("before", saved["before"], 2, count)
            need_shape("targets", saved["targets"], 2, count)
            need(saved["has_prior"] or saved["prior_text"] is None, "there is no prior")
            saved["multipliers"].flags.writeable = False
            result = cls.__new__(cls)
            public = ("names", "multipliers", "effective_size", "report")
            result.__dict__.update({k if k in public else f"_{k}": v for k, v in saved.items()})
            result.__dict__["_solution"] = None
            return result

        return record(
            build,
            names=listed(TEXT),
            multipliers=floats(1),
            faces=(listed(floats(1)), "_faces"),
            has_prior=(FLAG, "_has_prior"),
            prior_text=(optional(TEXT), "_prior_text"),
            count=(whole(1), "_count"),
            effective_size=FINITE,
            entropies=(listed(FINITE, 2, 2), "_entropies"),
            targets=(floats(2, finite=False), "_targets"),
            before=(floats(2), "_before"),
            after=(floats(1), "_after"),
            report=_REPORT,
        )


_REPORT = record(
    Report,
    iterations=whole(0),
    residuals=mapping(TEXT, FLOAT),
    error=FLOAT,
    sensitivity=FLOAT,
    moved=mapping(TEXT, FLOAT),
    measure=TEXT,
    route=TEXT,
)


def _normalised(logs: Floats) -> Floats:
    with np.errstate(under="ignore"):
        weights = np.exp(logs)
        weights /= weights.sum()
    weights.flags.writeable = False
    return weights
