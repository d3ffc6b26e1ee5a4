"""Classes as trees, methods under `jit`, random keys, optimisers and files."""

import dataclasses
import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bprop
from bprop import Tensor, random, train, tree


@dataclasses.dataclass(frozen=True)
class Line:
    slope: object
    offset: object


@tree.register(static=["power"])
class Monomial:
    def __init__(self, factor, power):
        self.factor, self.power = factor, power

    @bprop.jit
    def at(self, x):
        return self.factor * x**self.power


class Pair:
    __slots__ = ("both", "label")


def pair_of(label, both):
    pair = Pair()
    pair.both, pair.label = list(both), label
    return pair


tree.register(Pair, lambda pair: (pair.both, pair.label), pair_of)


def test_objects_are_trees_under_every_transform(engine):
    def f(model, x):
        line, monomial, pair = model
        return line.slope * x + line.offset + monomial.at(x) + pair.both[0] * pair.both[1]

    model = Line(2.0, 1.0), Monomial(3.0, 2), pair_of("p", [4.0, 5.0])
    line, monomial, pair = gradient = engine(bprop.grad(f))(model, 3.0)
    assert (type(line), monomial.power, pair.label) == (Line, 2, "p")
    by_name = {name: leaf.item() for name, leaf in tree.named(gradient).items()}
    assert by_name == {"0.slope": 3, "0.offset": 1, "1.factor": 9, "2.0": 5, "2.1": 4}
    assert bprop.jvp(lambda model: f(model, 3.0), (model,), (model,))[1].item() == 6 + 1 + 27 + 40
    stacked = tree.map(lambda leaf: np.array([leaf, 0]), model)
    assert bprop.vmap(f, (0, None))(stacked, 3.0).tolist() == [54, 0]


def test_map_matches_trees_by_their_keys_and_names_a_mismatch():
    assert tree.map(lambda a, b: a - b, {"x": 5, "y": [7, None]}, {"y": [1, None], "x": 2}) == {"x": 3, "y": [6, None]}
    with pytest.raises(ValueError, match="differ in structure"):
        tree.map(max, Line(1, 2), (1, 2))
    with pytest.raises(TypeError, match=r"bprop\.tree\.register"):
        tree.leaves(object())


class Layer:
    def __init__(self, weight):
        self.weight = np.array(weight)


class Network:
    def __init__(self):
        self.layers, self.gain, self.log = [Layer(2.0), Layer(3.0)], 1, logging.getLogger()

    @bprop.jit
    def __call__(self, x):
        return self.gain * self.layers[0].weight * self.layers[1].weight * x

    @bprop.jit
    def forget(self):
        self.gain = 0


def test_a_method_under_jit_sees_each_change_of_its_object_and_makes_none():
    network = Network()
    assert network(1.0).item() == 6
    network.layers[1].weight[...], network.gain = 4, 10
    assert network(1.0).item() == 80
    with pytest.raises(TypeError, match="must not change it"):
        network.forget()
    network.layers[0].owner = network
    with pytest.raises(TypeError, match="holds itself"):
        network(1.0)


def test_draws_are_functions_of_their_keys(engine):
    def draws(key):
        a, b, c = random.split(key, 3)
        return random.normal(a, 4000), random.uniform(b, (4000,), "float32", 2, 4), random.permutation(c, 9)

    normal, uniform, order = found = engine(draws)(random.key(2**64 - 1))
    tree.map(assert_array_equal, found, draws(random.key(2**64 - 1)))
    assert_allclose([normal.mean(), normal.std(), uniform.mean(), uniform.min()], [0, 1, 3, 2], atol=0.05)
    assert (uniform.dtype, sorted(order.tolist())) == ("float32", list(range(9)))
    assert_allclose(random.bernoulli(random.key(0), 0.2, 4000).mean(), 0.2, atol=0.03)
    assert set(random.dropout(random.key(0), np.ones(50), 0.5).tolist()) == {0, 2}


def loss(line):
    return (line.slope - 2) ** 2 + (line.offset + 1) ** 2


def step(line, optimizer):
    return optimizer.step(line, bprop.grad(loss)(line))


def test_the_optimisers_take_the_steps_of_their_formulas(engine):
    line = Line(np.array(0.0), np.array(0.0))
    first = engine(step)(line, train.Sgd(line, 0.1, momentum=0.5))
    assert_allclose(tree.leaves(engine(step)(*first)[0]), [0.4 + 0.1 * (2 + 3.2), -0.2 - 0.1 * (1 + 1.6)])
    moved, _ = engine(step)(line, train.Adam(line, 9.0).with_rate(0.1))
    assert_allclose(tree.leaves(moved), [0.1, -0.1], rtol=1e-7)
    with pytest.raises(ValueError, match="those of the optimiser differ"):
        train.Sgd(line, 0.1).step([0.0, 0.0], line)


def test_a_run_that_is_saved_and_resumed_equals_one_that_went_on(tmp_path):
    def start():
        line = Line(Tensor(0.0, "float32"), Tensor(0.0, "float32"))
        return line, train.Adam(line, 0.1, weight_decay=0.01)

    path, halfway = tmp_path / "run.safetensors", step(*step(*start()))
    train.save(path, halfway, {"format": "pt"})
    tree.map(assert_array_equal, step(*train.load(path, start())), step(*halfway))
    assert train.load(path)["0.slope"].item() == halfway[0].slope.item()
    with pytest.raises(ValueError, match=r"`0\.slope` is float32\[\] in the file, and float64\[\] in the tree"):
        train.load(path, (Line(0.0, 0.0), halfway[1]))
    with pytest.raises(ValueError, match=r"run\.safetensors: `1\..*` is only in the file"):
        train.load(path, halfway[:1])


def test_a_saved_state_follows_the_names_of_its_parameters_and_not_their_order(tmp_path):
    def start(names):
        weights = dict.fromkeys(names, np.array(0.0))
        return weights, train.Sgd(weights, 1.0, momentum=1.0)

    weights, sgd = start("ba")
    train.save(tmp_path / "run", sgd.step(weights, {"a": 1.0, "b": 5.0}))
    assert train.load(tmp_path / "run")["1.velocities.0.0"].item() == 1
    weights, sgd = train.load(tmp_path / "run", start("ab"))
    assert tree.map(float, sgd.step(weights, None)[0]) == {"a": -2, "b": -10}


def test_clipping_and_the_schedule(engine):
    clipped, norm = engine(lambda line: train.clip_by_norm(line, 2.5))(Line(np.array(3.0), np.float32(4)))
    assert [clipped.slope.item(), clipped.offset.item(), norm.item()] == [1.5, 2, 5]
    assert_allclose([train.cosine_rate(step, 1, 0, 12, warmup=4) for step in (0, 4, 8, 99)], [0.25, 1, 0.5, 0])
