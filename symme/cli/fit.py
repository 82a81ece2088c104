"""Fit the density of greatest entropy that has a sample's moments, or its means of formulas.

With neither --order nor --constraints, the model is chosen from the sample. Rows with an
empty cell are skipped and counted.
"""

from __future__ import annotations

import argparse
import importlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

import symme
from symme._core.progress import counted
from symme.cli.arguments import add_domain, add_method, read_domain, refuse_univariate_options
from symme.cli.notices import with_flags
from symme.cli.output import Output, Sheet, Writers, escape_cell
from symme.cli.products import Layer, add_products, describe, files_of
from symme.cli.reading import (
    FILE_HELP,
    add_form,
    add_weighting,
    read_file,
    weighting,
    weighting_column,
    with_origin,
)
from symme.cli.solve import approximated
from symme.errors import InputError, SymmeError

if TYPE_CHECKING:
    from symme._core.numbers import Floats
    from symme.cli.products import Answer
    from symme.cli.tables.reader import Table

SUMMARY = "fit a density to a column of a file"
USAGE = "{FILE | --example}"
EXAMPLES = (
    "symme fit --example",
    "symme fit data.csv --column length --order 4 --support 0 1 --json",
    'symme fit data.csv --column length --constraints x "log(x)" --support 0 inf',
    "symme fit data.csv --column length --by name --order 2 --plot groups.png",
)
_EXAMPLE_ORDER = 6
_EXAMPLE_SUPPORT = (0, 1)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", metavar="FILE", help=FILE_HELP)
    source.add_argument(
        "--example", action="store_true", help="fit a simulated sample in place of a file"
    )
    columns = parser.add_mutually_exclusive_group()
    columns.add_argument(
        "--column", metavar="NAME", help="or its number; needed if the file has more than one"
    )
    columns.add_argument(
        "--columns", nargs="+", metavar="NAME", help="two to four, for their joint density"
    )
    add_weighting(parser)
    parser.add_argument("--by", metavar="NAME", help="fit apart each group that this column names")
    model = parser.add_mutually_exclusive_group()
    model.add_argument("--order", type=int, metavar="K", help="how many moments to match")
    model.add_argument(
        "--constraints",
        dest="formulas",
        nargs="+",
        metavar="G",
        help="match the means of these formulas in x",
    )
    model.add_argument("--criterion", choices=("bic", "aic", "cv"), help="what chooses the model")
    parser.add_argument(
        "--discrete",
        action=argparse.BooleanOptionalAction,
        help="make every value a point mass, or none; by default, ties decide",
    )
    parser.add_argument(
        "--band", type=float, metavar="LEVEL", help="add confidence limits, at a level such as 0.95"
    )
    add_domain(parser)
    add_method(parser)
    add_products(parser)
    add_form(parser)


def run(options: argparse.Namespace) -> Output:
    if options.ranges and not options.columns:
        raise InputError("--range is for --columns. For one column, give --support.")
    if options.example:
        return _run_example(options)
    if options.columns:
        return _run_joint(options)
    _check_model(options)
    with ThreadPoolExecutor(1) as pool:
        # NumPy loads first, since both threads need it.
        importlib.import_module("numpy")
        # Loading the solver takes about as long as reading millions of rows.
        pool.submit(importlib.import_module, "symme.fitting")
        columns = [] if options.column is None else [options.column]
        table = read_file(options, columns, by=options.by)
    values, name = table.columns[0], table.names[0]
    if options.by is None:
        output = _fit_one(options, values, table.weights, name)
    else:
        output = _fit_groups(options, table)
    facts = {"column": name, "samples": len(values), **output.facts}
    origin = f"{len(values):,} samples from column {name!r} of {table.source}"
    if (column := weighting_column(options)) is not None:
        origin += f", {'weighted' if options.counts is None else 'repeated'} by {column!r}"
    return with_origin(replace(output, facts=facts), table, origin)


def _run_joint(options: argparse.Namespace) -> Output:
    import numpy as np

    from symme.problem.domains import is_name, require_dimension

    if options.support or len(options.columns) == 1:
        raise InputError("--columns takes two to four names, and a --range for each bounded one.")
    require_dimension(len(options.columns))
    refuse_univariate_options(options)
    table, ranges = read_file(options, options.columns), read_domain(options)["support"] or {}
    if unknown := [name for name in ranges if name not in table.names]:
        raise InputError(f"--range names {unknown[0]!r}, which is not one of the --columns.")
    named = all(map(is_name, table.names)) and len(set(table.names)) == len(table.names)
    variables = table.names if named else "xyzw"
    support = {v: ranges.get(column) for v, column in zip(variables, table.names, strict=False)}
    rows = np.column_stack(table.columns)
    result: Answer = symme.fit(
        rows,
        options.order,
        support,
        criterion=options.criterion,
        **weighting(options, table.weights),
    )
    if options.digits is not None:
        from symme.references.reference import reference_of

        if options.order is None:
            raise InputError("--digits needs a number of moments to match, as in --order 4.")
        result = reference_of(result.problem, options.digits)
    output = describe(result, options)
    facts = {"columns": list(table.names), "samples": len(rows), **output.facts}
    files = files_of(result, options, [Layer(result, rows, table.weights)], table.names)
    origin = (
        f"{len(rows):,} samples from columns {', '.join(map(repr, table.names))} of {table.source}"
    )
    return with_origin(replace(output, facts=facts, files=files), table, origin)


def _run_example(options: argparse.Namespace) -> Output:
    for name in ("column", "columns", "counts", "weights", "relative_weights", "by"):
        if getattr(options, name) is not None:
            flag = name.replace("_", "-")
            raise InputError(f"The example has no columns to choose from. Leave out --{flag}.")
    if (
        options.order is None
        and not (options.formulas or options.criterion)
        and options.discrete is None
    ):
        options.order = _EXAMPLE_ORDER
    options.support = options.support or _EXAMPLE_SUPPORT
    _check_model(options)
    values = example_samples()
    output = _fit_one(options, values, None, "x")
    origin = "simulated from two humps: 40% Beta(4, 10) and 60% Beta(12, 4)"
    text = f"{len(values):,} samples {origin}\n\n{output.text}"
    return replace(output, text=text, facts={"samples": len(values), **output.facts})


def example_samples() -> Floats:
    import numpy as np

    # Unlike a Generator's, this stream is the same in every version of NumPy.
    random = np.random.RandomState(0)
    return np.concatenate([random.beta(4, 10, 600), random.beta(12, 4, 900)])


def _check_model(options: argparse.Namespace) -> None:
    if options.discrete is not None and (options.order is not None or options.formulas):
        raise InputError("--discrete and --no-discrete are for automatic fits. Leave that out.")
    for name in ("algorithm", "points", "prior", "digits"):
        if getattr(options, name) is None:
            continue
        if options.order is None and not (name == "digits" and options.formulas):
            raise InputError(f"--{name} needs a number of moments to match, as in --order 4.")
        if options.band is not None:
            raise InputError(f"There are no confidence limits with --{name}. Leave out --band.")


def _fit_one(
    options: argparse.Namespace, values: Floats, weights: Floats | None, name: str
) -> Output:
    result = _fitted(options, values, weights)
    files = files_of(result, options, [Layer(result, values, weights)], [name])
    return replace(describe(result, options), files=files)


def _fit_groups(options: argparse.Namespace, table: Table) -> Output:
    """A fit for each group of rows. A group that fails leaves the others alone."""
    import numpy as np

    assert table.groups is not None
    name, labels, codes = table.groups.name, table.groups.labels, table.groups.codes
    ends = np.cumsum(np.bincount(codes, minlength=len(labels)))
    members = np.split(np.argsort(codes, kind="stable"), ends[:-1])
    random = np.random.default_rng(options.seed)
    texts, entries, layers, failures, errors = [], [], [], [], []
    sheet: Sheet = {}
    files: Writers = {}
    for index, label in counted(enumerate(labels), len(labels), "groups"):
        rows = members[index]
        heading = f"Group {label!r} of {name!r}"
        entry = {"group": label, "samples": len(rows)}
        weights = None if table.weights is None else table.weights[rows]
        try:
            result = _fitted(options, table.columns[0][rows], weights)
            output = describe(result, options, random)
        except SymmeError as error:
            errors.append((heading, error))
            reason = with_flags(error, options)
            failures.append(f"{heading} failed. {reason}")
            texts.append(failures[-1])
            entries.append({**entry, "failure": reason})
            continue
        heading += f", {len(rows):,} samples"
        if options.save:
            # A label may hold anything, so files go by number.
            stem, ending = os.path.splitext(options.save)
            entry["saved"] = path = f"{stem}-{index + 1}{ending}"
            files[path] = result.save
            heading += f", saved as {path}"
        texts.append(f"{heading}\n\n{output.text}")
        entries.append({**entry, **output.facts})
        layers.append(Layer(result, label=label))
        if output.sheet:
            group = [escape_cell(label)] * len(output.sheet["x"])
            for key, cells in {"group": group, **output.sheet}.items():
                sheet.setdefault(key, []).extend(cells)
    if not layers:
        heading, first = errors[0]
        raise type(first)(f"No group could be fitted. {heading} failed. ", first)
    files |= files_of(None, options, layers, table.names)
    facts = {"by": name, "groups": entries}
    return Output("\n\n".join(texts), facts, sheet or None, files, failures=failures)


def _fitted(options: argparse.Namespace, values: Floats, weights: Floats | None) -> Answer:
    domain = read_domain(options)
    if options.algorithm is not None:
        statement = {"samples": values, "order": options.order, "weights": weights, **domain}
        return approximated(options.algorithm, statement)
    if options.points or options.prior:
        _require_within(options, values, weights)
        result = symme.solve(symme.Moments.from_samples(values, options.order, weights), **domain)
    else:
        model = {"constraints": options.formulas, "criterion": options.criterion}
        model["discrete"] = options.discrete
        result = symme.fit(
            values, options.order, options.support, **weighting(options, weights), **model
        )
    if options.digits is None:
        return result
    from symme.references.reference import reference_of

    return reference_of(result.problem, options.digits)


def _require_within(options: argparse.Namespace, values: Floats, weights: Floats | None) -> None:

    from symme.problem.domains import Interval, read_support
    from symme.problem.samples import read_samples, require_spread

    samples, support = read_samples(values, weights), read_support(options.support, options.points)
    if isinstance(support, Interval):
        require_spread(samples.lowest, samples.highest)
        samples.require_within(support)
        return
    counted = values if weights is None else values[weights > 0]
    if len(strays := counted[~support.holds(counted)]):
        raise InputError(f"The sample {strays[0]} is not one of the --points. Add it to them.")
