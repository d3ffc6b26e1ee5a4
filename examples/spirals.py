"""Trains a small network to tell two spirals apart, with a compiled step of Adam."""

from dataclasses import dataclass

import bprop
import bprop.numpy as xp
from bprop import Tensor, random, train


@dataclass
class Layer:
    weight: Tensor
    bias: Tensor


def logits(layers: list[Layer], x: Tensor) -> Tensor:
    for layer in layers[:-1]:
        x = xp.tanh(x @ layer.weight + layer.bias)
    return (x @ layers[-1].weight + layers[-1].bias)[:, 0]


angles = xp.tile(xp.linspace(1, 8, 100), 2)
sides = xp.repeat(xp.array([-1, 1]), 100)
points = xp.column_stack([xp.cos(angles), xp.sin(angles)]) * (sides * angles / 4)[:, None]


@bprop.jit
def step(layers: list[Layer], adam: train.Adam) -> tuple[list[Layer], train.Adam]:
    gradients = bprop.grad(lambda layers: xp.logaddexp(0, -sides * logits(layers, points)).mean())(layers)
    return adam.step(layers, gradients)


shapes = zip(random.split(random.key(0), 3), [(2, 16), (16, 16), (16, 1)], strict=True)
layers = [Layer(random.normal(key, shape) / shape[0] ** 0.5, xp.zeros(shape[1])) for key, shape in shapes]
adam = train.Adam(layers, 0.03)
for _ in range(300):
    layers, adam = step(layers, adam)
print(f"accuracy {(sides * logits(layers, points) > 0).mean():.2f}")
