"""The record of a reference in two variables."""

import math
from typing import Any

from symme.distributions.joint import JointDensity
from symme.distributions.joint_records import GRID
from symme.problem.limits import MAX_DIGITS
from symme.references.joint import MOST_NODES, JointReference
from symme.references.joint_rules import NestedRule, legendre
from symme.storage.fields import (
    EXACT,
    POSITIVE,
    exacts,
    listed,
    need,
    need_shape,
    record,
    whole,
)


def _reference(
    guide: JointDensity, grid: Any, counts: Any, depth: float, residual: Any, **fields: Any
) -> JointReference:
    box = guide.problem.box
    need(type(guide) is JointDensity and len(box) == 2, "the guide is not of two plain variables")
    need_shape("weights", fields["weights"], guide.problem.size + 1)
    need(fields["bits"] > 3 * fields["digits"], "there are too few bits for the digits")
    need(math.prod(counts) <= MOST_NODES, "the rule is too large")
    rule = NestedRule(box, grid(box), legendre, counts, depth)
    return JointReference(guide, gap=residual, rule=rule, **fields)


JOINT_REFERENCE = record(
    _reference,
    guide=(JointDensity._record(), "density"),
    weights=exacts(1),
    digits=whole(1, MAX_DIGITS),
    bits=whole(1, 200 * MAX_DIGITS),
    lost=whole(0, 20 * MAX_DIGITS),
    residual=(EXACT, "gap"),
    grid=(GRID, "rule.grid"),
    counts=(listed(whole(1, 20_000), 2, 2), "rule.counts"),
    depth=(POSITIVE, "rule.depth"),
)
