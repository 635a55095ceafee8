"""Long lists of cases, of which `make test` runs a few and `make test-sweeps` the rest.

Most cases of a kernel compile a program of their own, which takes far longer than running it.
"""

import itertools

import pytest


def sweep(*values):
    return pytest.param(*values, marks=pytest.mark.sweep)


def combinations(**axes):
    """Parametrise over every combination. `make test` has each value of each axis at least once."""
    lists = [list(values) for values in axes.values()]
    usual = [
        tuple(values[turn % len(values)] for values in lists)
        for turn in range(max(map(len, lists)))
    ]
    cases = [case if case in usual else sweep(*case) for case in itertools.product(*lists)]
    return pytest.mark.parametrize(tuple(axes), cases, ids=str)


def first_and_last(cases):
    """Mark the tuples between those two as part of a sweep."""
    first, *middle, last = cases
    return [first, *(sweep(*case) for case in middle), last]


def few_and_many(few, many):
    return pytest.mark.parametrize("count", [few, pytest.param(many, marks=pytest.mark.soak)])
