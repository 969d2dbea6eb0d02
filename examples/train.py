"""Trains a small GPT on the bytes of a text file, and plots its loss.

python examples/train.py README.md --plot loss.png
"""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import luminal
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

VOCABULARY, HEAD_DEPTH = 256, 32


class Block(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.drop = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(self.first(x)).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (-1, HEAD_DEPTH)).transpose(1, 2) for part in parts)
        heads = functional.scaled_dot_product_attention(
            q, k, v, dropout_p=self.drop.p * self.training, is_causal=True
        )
        x = x + self.drop(self.mix(heads.transpose(1, 2).flatten(2)))
        y: Tensor = x + self.drop(self.down(functional.gelu(self.up(self.second(x)))))
        return y


class Gpt(nn.Module):
    def __init__(self, layers: int, width: int, length: int, dropout: float) -> None:
        super().__init__()
        self.words = nn.Parameter(0.02 * torch.randn(VOCABULARY, width))
        self.positions = nn.Parameter(0.02 * torch.randn(length, width))
        self.blocks = nn.Sequential(*(Block(width, dropout) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        """The mean loss of each next token."""
        with torch.autocast(tokens.device.type, torch.bfloat16):
            x = self.blocks(functional.embedding(tokens[:, :-1], self.words) + self.positions)
            logits = functional.linear(self.norm(x), self.words)
            return functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def train(text: Tensor, options: argparse.Namespace) -> Iterator[float]:
    """Each step's loss."""
    torch.manual_seed(options.seed)
    place = "cuda" if options.device == "cuda" else "cpu"
    model = Gpt(options.layers, options.width, options.length, options.dropout).to(place)
    # A schedule changes a tensor in place. Each new number would be compiled anew.
    rate = torch.tensor(options.rate, device=place)
    optimiser = torch.optim.AdamW(model.parameters(), rate, capturable=place == "cuda")

    def update() -> None:
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()

    loss_of: Callable[[Tensor], Tensor] = model
    step: Callable[[], None] = update
    if not options.eager:
        loss_of = torch.compile(model, backend="luminal", options={"device": options.device})
        step = torch.compile(update, backend="luminal", options={"device": options.device})

    # The batches have a generator of their own, so that dropout does not change them.
    batches = torch.Generator().manual_seed(options.seed)
    windows = text.unfold(0, options.length + 1, 1)
    for number in range(options.steps):
        rate.fill_(options.rate * min((number + 1) / 10, 1 - 0.9 * number / options.steps))
        starts = torch.randint(len(windows), (options.batch,), generator=batches)
        loss = loss_of(windows[starts].to(place, torch.int64))
        torch.autograd.backward(loss)
        step()
        optimiser.zero_grad()
        yield loss.item()


def plot(losses: list[float], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(range(1, len(losses) + 1), losses)
    axes.set(xlabel="Step", ylabel="Loss, in nats a byte")
    axes.grid(alpha=0.3)
    figure.savefig(path)


def parse(arguments: list[str]) -> tuple[Tensor, argparse.Namespace]:
    parser = argparse.ArgumentParser(
        description="Trains a small GPT on the bytes of a text file, and plots its loss.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("text", type=Path, help="in any encoding")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    devices = ["cpu", "emulator", "cuda"]
    parser.add_argument("--device", default=device, choices=devices, help="where to run")
    parser.add_argument("--eager", action="store_true", help="run in PyTorch alone, to compare")
    parser.add_argument("--plot", type=Path, default="loss.png", help="a PNG, SVG or PDF file")
    parser.add_argument("--steps", type=int, default=300, help="of the optimiser")
    parser.add_argument("--batch", type=int, default=8, help="sequences in a step")
    parser.add_argument("--length", type=int, default=64, help="bytes in a sequence")
    parser.add_argument("--layers", type=int, default=2, help="of attention and a perceptron")
    parser.add_argument("--width", type=int, default=64, help=f"a multiple of {HEAD_DEPTH}")
    parser.add_argument("--dropout", type=float, default=0.1, help="the share that is dropped")
    parser.add_argument("--rate", type=float, default=3e-3, help="the learning rate at its peak")
    parser.add_argument("--seed", type=int, default=0, help="of the weights, batches and dropout")
    options = parser.parse_args(arguments)
    for name in ("steps", "batch", "length", "layers", "width", "rate"):
        if not 0 < getattr(options, name) < math.inf:
            parser.error(f"--{name} is {getattr(options, name)}; expected a number above 0")
    if options.width % HEAD_DEPTH or not 0 <= options.dropout < 1:
        parser.error(f"expected a width that is a multiple of {HEAD_DEPTH}, and dropout in [0, 1)")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    if options.plot.suffix not in (".png", ".svg", ".pdf") or not options.plot.parent.is_dir():
        parser.error(
            f"--plot is {options.plot}; expected a PNG, SVG or PDF in a folder that exists"
        )
    text = bytearray(options.text.read_bytes())
    if len(text) <= options.length:
        parser.error(f"{options.text} has {len(text)} bytes; it needs more than --length")
    return torch.frombuffer(text, dtype=torch.uint8), options


def main() -> None:
    text, options = parse(sys.argv[1:])
    losses: list[float] = []
    with tqdm(train(text, options), "Training", options.steps, unit="step") as progress:
        for loss in progress:
            if not math.isfinite(loss):
                raise ValueError(f"the loss of step {len(losses) + 1} is {loss}; lower --rate")
            losses.append(loss)
            progress.set_postfix(loss=f"{loss:.3f}", refresh=False)
    plot(losses, options.plot)
    print(f"The loss went from {losses[0]:.3f} to {losses[-1]:.3f}. See {options.plot}.")


if __name__ == "__main__":
    try:
        main()
    except (luminal.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
