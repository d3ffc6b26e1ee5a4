"""Checks and times exported models against the PyTorch modules that they came from: onnx_models.py [FOLDER [MODEL...]]

A step is a loss and the gradient of every parameter, compiled by bprop and eager in PyTorch. The two take turns, and a
figure is the median of the rounds. Exports are kept in FOLDER. It needs the wheel, `transformers` and `onnxscript`.
"""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hub

import bprop
import bprop.onnx

ROUNDS = 9
TOLERANCE = 1e-3
Example = tuple[Any, dict[str, Any]]


class Tagger(torch.nn.Module):
    """Two recurrent layers that read both ways."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.output = torch.nn.Embedding(10_000, 256), torch.nn.Linear(512, 50)
        self.lstm = torch.nn.LSTM(256, 256, 2, batch_first=True, bidirectional=True)

    def forward(self, tokens: torch.Tensor) -> tuple[torch.Tensor]:
        return (self.output(self.lstm(self.embedding(tokens))[0]),)


class FirstOutput(torch.nn.Module):
    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def bert() -> Example:
    """The size of MiniLM-L6, on 8 sentences of up to 128 tokens."""
    config = hub.BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
    mask = (torch.arange(128) < torch.randint(64, 129, (8, 1))).long()
    return hub.BertModel(config, False), {"input_ids": torch.randint(1, 30_000, (8, 128)), "attention_mask": mask}


def vit() -> Example:
    """ViT-Ti/16, on 4 images."""
    config = hub.ViTConfig(hidden_size=192, num_attention_heads=3, intermediate_size=768)
    return hub.ViTModel(config, False), {"pixel_values": torch.randn(4, 3, 224, 224)}


def whisper() -> Example:
    """Whisper tiny, on 30 seconds of speech and 32 tokens."""
    inputs = {"input_features": torch.randn(1, 80, 3000), "decoder_input_ids": torch.randint(1, 50_000, (1, 32))}
    return hub.WhisperModel(hub.WhisperConfig(use_cache=False)), inputs


def convnext() -> Example:
    """ConvNeXt femto, on 4 images."""
    config = hub.ConvNextConfig(hidden_sizes=[48, 96, 192, 384], depths=[2, 2, 6, 2], layer_scale_init_value=0.1)
    return hub.ConvNextModel(config), {"pixel_values": torch.randn(4, 3, 224, 224)}


def lstm() -> Example:
    """16 sentences of 64 tokens."""
    return Tagger(), {"tokens": torch.randint(0, 10_000, (16, 64))}


def milliseconds(step: Callable[[], object]) -> float:
    # The threads of the other side spin for a while.
    time.sleep(0.2)
    start = time.perf_counter()
    step()
    return (time.perf_counter() - start) * 1e3


def compare(example: Callable[[], Example], folder: Path) -> float:
    """How many times as long PyTorch takes."""
    torch.manual_seed(0)
    inner, inputs = example()
    module, arguments = FirstOutput(inner, list(inputs)).eval(), tuple(inputs.values())
    path = folder / f"{example.__name__}.onnx"
    if not path.exists():
        torch.onnx.export(module, arguments, path, input_names=list(inputs), optimize=False, verbose=False)
    model, dout = bprop.onnx.load(path), torch.randn_like(module(*arguments))
    weights = {name: weight for name, weight in module.named_parameters() if weight.requires_grad}

    def theirs() -> Any:
        return torch.autograd.grad((module(*arguments) * dout).sum(), list(weights.values()), allow_unused=True)

    def loss(params: Any, data: Any, dout: bprop.Tensor) -> bprop.Tensor:
        return (model(params, data)[model.outputs[0]] * dout).sum()

    step = bprop.jit(bprop.value_and_grad(loss))
    given = model.params, {name: bprop.Tensor(x.numpy()) for name, x in inputs.items()}, bprop.Tensor(dout.numpy())
    first = milliseconds(lambda: step(*given))
    found = step(*given)[1]
    wanted = {name: one.numpy() for name, one in zip(weights, theirs(), strict=True) if one is not None}
    # The bias of a key has a gradient of 0, of which both sides have only rounding errors.
    floor = 1e-3 * statistics.median(float(np.linalg.norm(one)) for one in wanted.values())
    error = max(
        np.linalg.norm(found[name].numpy() - one) / (np.linalg.norm(one) + floor) for name, one in wanted.items()
    )
    if not error < TOLERANCE:
        sys.exit(f"{path.stem}: a gradient is off by {error:.1e} of its norm")
    del found, wanted
    rounds = [(milliseconds(lambda: step(*given)), milliseconds(theirs)) for _ in range(ROUNDS)]
    ours, other = map(statistics.median, zip(*rounds, strict=True))
    print(f"{path.stem:10}{ours:10.0f}{other:10.0f}{other / ours:8.2f}{first:12.0f}{error:12.1e}", flush=True)
    return float(other / ours)


if __name__ == "__main__":
    chosen = [one for one in (bert, vit, whisper, convnext, lstm) if one.__name__ in (sys.argv[2:] or [one.__name__])]
    print(f"{'ms':10}{'bprop':>10}{'PyTorch':>10}{'ratio':>8}{'first call':>12}{'error':>12}")
    with tempfile.TemporaryDirectory() as scratch:
        ratios = [compare(one, Path(sys.argv[1] if sys.argv[1:] else scratch)) for one in chosen]
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}")
