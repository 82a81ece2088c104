import gmpy2
import pytest

from symme.references.rules import fejer, legendre, lobatto


@pytest.mark.parametrize(("count", "bits"), [(8, 60), (48, 230), (216, 1100)])
@pytest.mark.parametrize("family", [legendre, lobatto, fejer])
def test_a_rule_is_exact_to_its_degree(family, count, bits):
    nodes, weights = family(count, bits)
    with gmpy2.context(precision=2 * bits):
        for power in (0, 3, 2 * count - 1):
            assert abs(weights @ nodes**power * (power + 1) - 1) < gmpy2.exp2(14 - bits)
