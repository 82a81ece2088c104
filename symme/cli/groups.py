"""A fit for each group of rows. A group that fails leaves the others alone."""

import argparse
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from symme.cli.notices import show_count, with_flags
from symme.cli.output import Output, inert
from symme.cli.products import Layer, describe, files_of
from symme.errors import SymmeError

if TYPE_CHECKING:
    from symme.cli.tables.reader import Table


def fit_groups(
    table: "Table", fit: Callable[[Any, Any], Any], options: argparse.Namespace
) -> Output:
    import numpy as np

    assert table.groups is not None
    name, labels, codes = table.groups.name, table.groups.labels, table.groups.codes
    ends = np.cumsum(np.bincount(codes, minlength=len(labels)))
    members = np.split(np.argsort(codes, kind="stable"), ends[:-1])
    random = np.random.default_rng(options.seed)
    texts, entries, layers, failures, errors = [], [], [], [], []
    sheet: dict[str, list[Any]] = {}
    files = {}
    for index, (label, rows) in enumerate(zip(labels, members, strict=True)):
        show_count(index, len(labels), "groups")
        heading = f"Group {label!r} of {name!r}"
        entry = {"group": label, "samples": len(rows)}
        weights = None if table.weights is None else table.weights[rows]
        try:
            result = fit(table.columns[0][rows], weights)
            output = describe(result, options, random)
        except SymmeError as error:
            errors.append(error)
            failures.append(f"{heading} failed. {with_flags(error)}")
            texts.append(failures[-1])
            entries.append({**entry, "failure": with_flags(error)})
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
            for key, cells in {
                "group": [inert(label)] * len(output.sheet["x"]),
                **output.sheet,
            }.items():
                sheet.setdefault(key, []).extend(cells)
    show_count(len(labels), len(labels), "groups")
    if not layers:
        raise type(errors[0])(f"No group could be fitted. {failures[0]}")
    files |= files_of(None, options, layers, table.names)
    facts = {"by": name, "groups": entries}
    return Output("\n\n".join(texts), facts, sheet or None, files, failures=failures)
