"""Rules by way of the hidden units' clusters."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bpserve.models.rules import layers
from bpserve.models.rules.covering import cover
from tests.support import codes, customers, fit, read

MONK = [
    {"a": f"a{a}", "b": f"b{b}", "c": f"c{c}", "d": f"d{d}", "label": a == b or c == 0}
    for a, b, c, d in product(range(3), range(3), range(4), range(4))
] * 3


def fidelity(model, records):
    values = read(model, records)
    by_rules = model.rules.answers(model.rules.first_match(model.schema, values))[0]
    return np.mean(by_rules == model.answers(values))


def test_enumerable_fields_give_exact_rules():
    model = fit(MONK, rules={"method": "clusters"})
    assert model.rules.method == "clusters"
    assert all(unit["exact"] for unit in model.rules.derivation.units)
    assert fidelity(model, MONK) == model.rules.derivation.fidelity == 1
    assert len(model.rules.rules) <= 6


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_the_rules_depend_on_the_clusters(monkeypatch, is_shuffled):
    true_clusters, rng = layers.ClusteredLayer.clusters, np.random.default_rng(0)
    if is_shuffled:
        monkeypatch.setattr(
            layers.ClusteredLayer, "clusters", lambda *given: rng.permutation(true_clusters(*given))
        )
    model = fit(customers(1600), rules={"method": "clusters"})
    assert (fidelity(model, customers(1000, seed=1)) > 0.98) != is_shuffled


def test_the_search_alone_claims_no_derivation():
    rules = fit(customers(), rules={"method": "search"}).rules
    assert (rules.method, rules.derivation) == ("search", None)


def test_too_many_units_are_said_so(monkeypatch):
    monkeypatch.setattr(layers, "MOST_UNITS", 0)
    model = fit(customers(), rules={"method": "clusters"})
    assert (model.rules.method, model.rules.derivation) == ("search", None)
    assert "no_derivation" in codes(model.report)


def test_a_class_table_that_is_too_long_gets_coarser_clusters(monkeypatch):
    sizes, real = [], layers._class_table

    def refuse_the_first(clustering, *others):
        sizes.append(math.prod(clustering.sizes))
        return real(clustering, *others) if sizes[-1] < sizes[0] else None

    monkeypatch.setattr(layers, "_class_table", refuse_the_first)
    monkeypatch.setattr(layers, "_FURTHER_LOSSES", (0, 0.1))
    points = np.random.default_rng(0).normal(size=(1600, 2)).tolist()
    records = [{"x": x, "y": y, "label": x * y > 0.2} for x, y in points]
    units = fit(records, rules={"method": "clusters"}, recipe="fast").rules.derivation.units
    assert math.prod(len(unit["centres"]) for unit in units) < sizes[0]


@given(st.lists(st.integers(0, 2), min_size=18, max_size=18))
def test_merged_rows_give_every_combination_its_class(classes):
    cases = np.indices((3, 2, 3)).reshape(3, -1)
    rows, default = cover(cases, np.array(classes), lambda _, cluster, __: [cluster], 18)
    for case, wanted in zip(cases.T, classes, strict=True):
        matches = (then for row, then in rows if all(case[at] in row[at] for at in row))
        assert next(matches, default) == wanted
