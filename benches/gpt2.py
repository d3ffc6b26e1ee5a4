"""Checks and times the example `finetune_gpt2` against `transformers`: gpt2.py EXAMPLE [MODEL] [ROUNDS]"""

from __future__ import annotations

import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from transformers import GPT2LMHeadModel

STEPS = 9


def loss_of(model: GPT2LMHeadModel, tokens: torch.Tensor) -> torch.Tensor:
    logits = model(tokens[:, :-1], use_cache=False).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def require(holds: bool, report: str) -> None:
    print(report)
    if not holds:
        sys.exit("failed")


def reference(source: str, tokens: torch.Tensor, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    model = GPT2LMHeadModel.from_pretrained(source, dtype=dtype).eval()
    loss = loss_of(model, tokens)
    loss.backward()
    return {"loss": loss.detach()} | {name: parameter.grad for name, parameter in model.named_parameters()}


def distance(found: dict[str, torch.Tensor], right: dict[str, torch.Tensor]) -> tuple[float, float]:
    """The difference of the losses, and the largest of a gradient relative to its norm."""
    errors = [(found[name] - right[name]).norm() / right[name].norm() for name in right if name != "loss"]
    return abs(found["loss"].item() - right["loss"].item()), torch.stack(errors).max().item()


def check(source: str, saved: Path, ours: dict[str, torch.Tensor]) -> None:
    # The rounding of `transformers` in f32 can itself exceed the tolerance, so f64 decides.
    single, double = (reference(source, ours["tokens"], dtype) for dtype in (torch.float32, torch.float64))
    line = "{}: the loss differs by {:.1e}, and a gradient by at most {:.1e} of its norm"
    print(line.format("transformers in f32, against f64", *distance(single, double)))
    print(line.format("bprop, against transformers in f32", *distance(ours, single)))
    loss, gradient = distance(ours, double)
    require(loss < 1e-4 and gradient < 1e-3, line.format("bprop, against transformers in f64", loss, gradient))

    tuned, report = GPT2LMHeadModel.from_pretrained(saved, output_loading_info=True)
    require(not any(report.values()), f"loading the saved model: {report}")
    after = loss_of(tuned.eval(), ours["tokens"]).item()
    require(after < double["loss"], f"its loss on the first batch fell from {double['loss']:.4f} to {after:.4f}")


def step_of_torch(source: str, tokens: torch.Tensor, fused: bool) -> float:
    """The median milliseconds of a step, without dropout like ours."""
    model = GPT2LMHeadModel.from_pretrained(source).eval()
    adam, times = torch.optim.Adam(model.parameters(), 5e-5, fused=fused), []
    for _ in range(STEPS):
        start = time.perf_counter()
        adam.zero_grad()
        loss_of(model, tokens).backward()
        adam.step()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def main(example: str, model: str = "distilbert/distilgpt2", rounds: str = "5") -> None:
    files = ["config.json", "tokenizer.json", "model.safetensors"]
    source = model if Path(model).is_dir() else snapshot_download(model, allow_patterns=files)
    times: dict[str, list[float]] = {"bprop": [], "PyTorch": [], "PyTorch with fused Adam": []}
    with tempfile.TemporaryDirectory() as folder:
        saved, first = Path(folder, "model"), Path(folder, "first.safetensors")
        job = [example, "--model", source, "--out", str(saved), "--steps", str(STEPS), "--first-step", str(first)]
        for _ in range(int(rounds)):
            times["bprop"] += map(float, re.findall(r"median step: (\d+)", subprocess.check_output(job, text=True)))
            tokens = load_file(first)["tokens"].clone()
            times["PyTorch"].append(step_of_torch(source, tokens, fused=False))
            times["PyTorch with fused Adam"].append(step_of_torch(source, tokens, fused=True))
        check(source, saved, load_file(first))
    print(*(f"{system}: {min(medians):.0f} ms a step" for system, medians in times.items()), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
