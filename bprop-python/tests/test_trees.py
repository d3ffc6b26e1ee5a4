"""Containers come out of a transform as they went in, and are matched by name."""

import collections

import numpy as np
import pytest

import bprop
from bprop import grad, jit

Pair = collections.namedtuple("Pair", "low high")
Flipped = collections.namedtuple("Flipped", "high low")
two = np.float64(2)


@pytest.fixture(params=[lambda f: f, jit], ids=["eager", "jit"])
def engine(request):
    return request.param


class Scaled(dict):
    def __init__(self, scale, **items):
        super().__init__(items)
        self.scale, self.first = scale, next(iter(items.values()))

    def __getitem__(self, key):
        return self.scale * super().__getitem__(key)


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Percent(collections.namedtuple("Percent", "share")):
    def __new__(cls, percent):
        return super().__new__(cls, percent / 100)


def test_a_dict_keeps_its_class_and_its_attributes(engine):
    slope = engine(grad(lambda p: p["w"] + p.first))
    assert [slope(Scaled(scale, w=two)).get("w").item() for scale in (10, 20)] == [11, 21]
    found = engine(grad(lambda p: p.w**2))(Attributes(w=two))
    assert (type(found), found.w.item()) == (Attributes, 4)
    assert engine(grad(lambda p: p["w"] * (p["absent"] + 3)))(collections.defaultdict(int, w=two))["w"].item() == 3


def test_an_ordered_dict_keeps_its_order(engine):
    table = collections.OrderedDict(a=two, b=two + 1)
    table.move_to_end("a")
    assert [(key, value.item()) for key, value in engine(lambda t: t)(table).items()] == [("b", 3), ("a", 2)]


def test_the_constructor_of_a_named_tuple_runs_once(engine):
    value, slope = engine(bprop.value_and_grad(lambda p: p.share**2))(Percent(np.float64(50)))
    assert (value.item(), slope.share.item()) == (0.25, 1)


def test_named_tuples_are_matched_by_their_fields(engine):
    low = engine(lambda x: bprop.cond(x > 0, lambda: Pair(x, 2 * x), lambda: Flipped(low=3 * x, high=x)).low)
    assert low(-two).item() == -6
    slope = engine(lambda p: bprop.jvp(lambda p: p.low, p, Flipped(low=1.0, high=5.0))[1])
    assert slope(Pair(two, two)).item() == 1
    with pytest.raises(ValueError, match="fields"):
        bprop.jvp(lambda p: p.low, Pair(two, two), collections.namedtuple("Other", "a b")(1.0, 1.0))


def test_equal_keys_that_differ_do_not_share_a_program():
    copy, keys = jit(lambda table: table), [1, 1.0, True, 0.0, -0.0, (1,), (1.0,), np.int64(1)]
    assert [repr(*copy({key: two})) for key in keys] == list(map(repr, keys))


def test_a_cycle_of_structures_that_is_longer_than_the_cache_mostly_hits():
    traces = []
    scaled = jit(lambda x, factor: traces.append(factor) or x * factor)
    for _ in range(3):
        traces.clear()
        assert [scaled(two, factor).item() for factor in range(130)] == list(range(0, 260, 2))
    assert len(traces) <= 16


def test_an_absent_tangent_or_dout_adds_nothing(engine):
    assert engine(lambda x, y: bprop.jvp(pow, (x, y), (1.0, None))[1])(-two, two + 1).item() == 12
    pulled = engine(lambda x: bprop.vjp(lambda x: (x * 3, bprop.ops.Sqrt(x)), x)[1]((1.0, None)))
    assert pulled(np.float64(0))[0].item() == 3
