"""Fits a wave with a network whose activation is `Isru` of src/lib.rs, in PyTorch and then in JAX."""

from typing import Any

import isru
import jax
import numpy as np
import torch
from jax.example_libraries.optimizers import adam

WIDTH, STEPS = 32, 300
X = np.linspace(-4, 4, 128, dtype=np.float32)[:, None]
Y = 0.3 * X + np.sin(2 * X)


def first_parameters() -> list[Any]:
    w, b, v = np.random.default_rng(0).normal(size=(3, WIDTH)).astype(np.float32)
    return [w, b, np.ones(WIDTH, np.float32), v[:, None] / WIDTH]


def loss(activation: Any, parameters: list[Any], x: Any, y: Any) -> Any:
    w, b, root, v = parameters
    return ((activation(x * w + b, root * root) @ v - y) ** 2).mean()


def in_pytorch() -> list[float]:
    activation = isru.torch.wrap(isru.ops.Isru)
    parameters = [torch.nn.Parameter(torch.tensor(array)) for array in first_parameters()]
    optimizer, losses = torch.optim.Adam(parameters, lr=0.01), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        error = loss(activation, parameters, torch.tensor(X), torch.tensor(Y))
        error.backward()
        optimizer.step()
        losses.append(error.item())
    return losses


def in_jax() -> list[float]:
    activation = isru.jax.wrap(isru.ops.Isru)
    start, update, parameters_of = adam(0.01)

    def step(state: Any, number: Any) -> Any:
        error, gradients = jax.value_and_grad(loss, argnums=1)(activation, parameters_of(state), X, Y)
        return update(number, gradients, state), error

    return list(jax.lax.scan(step, start(first_parameters()), np.arange(STEPS))[1].tolist())


def main() -> None:
    isru.check(isru.ops.Isru)
    for name, train in [("PyTorch", in_pytorch), ("JAX", in_jax)]:
        losses = train()
        print(f"{name}: the loss fell from {losses[0]:.4f} to {losses[-1]:.4f}")
        if not losses[-1] < losses[0] / 20:
            raise SystemExit("That is too little.")


if __name__ == "__main__":
    main()
