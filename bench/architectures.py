"""Whole networks at real sizes in bf16, and their kernels that are farthest from the floor.

Nothing is downloaded or run: the weights have no memory, and all times but the planning's are
modelled. As a script it plans one network, in a process that finds the build in its environment.
"""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from tables import spell
from toolchain import call
from verdicts import Table, markdown

_MARK = "planned: "
_LISTED = 12
# A module, its arguments, and its keyword arguments.
Network = tuple[torch.nn.Module, list[torch.Tensor], dict[str, Any]]


def _floats(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.bfloat16)


def _tokens(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.int64)


def _timm(name: str) -> Callable[[], Network]:
    def make() -> Network:
        return import_module("timm").create_model(name), [_floats(64, 3, 224, 224)], {}

    return make


def _transformers(
    family: str, argument: Callable[[], torch.Tensor], part: str = "", **sizes: Any
) -> Callable[[], Network]:
    def make() -> Network:
        import transformers

        config = transformers.AutoConfig.for_model(family, use_cache=False, **sizes)
        model = transformers.AutoModel.from_config(config)  # type: ignore[no-untyped-call]
        return model.get_submodule(part), [argument()], {}

    return make


def _diffusers(
    kind: str, arguments: Callable[[], dict[str, Any]], part: str = "", **sizes: Any
) -> Callable[[], Network]:
    def make() -> Network:
        return (
            getattr(import_module("diffusers"), kind)(**sizes).get_submodule(part),
            [],
            arguments(),
        )

    return make


def _decoder(family: str, *sizes: int, **rest: Any) -> Callable[[], Network]:
    names = (
        "num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads"
    )
    config: dict[str, Any] = dict(zip(names.split(), sizes, strict=True), **rest)
    return _transformers(family, lambda: _tokens(4, 2048), **config)


class _Recurrent(torch.nn.Module):
    """Tracing unrolls its steps."""

    def __init__(self) -> None:
        super().__init__()
        self.cell = torch.nn.LSTMCell(512, 512)

    def forward(self, sequence: torch.Tensor) -> torch.Tensor:
        state, outputs = None, []
        for step in sequence:
            state = self.cell(step, state)
            outputs.append(state[0])
        return torch.stack(outputs)


ARCHITECTURES: dict[str, Callable[[], Network]] = {
    "resnet_50": _timm("resnet50"),
    "densenet_201": _timm("densenet201"),
    "regnet_y": _timm("regnety_032"),
    "efficientnet_b0": _timm("efficientnet_b0"),
    "mobilenet_v3": _timm("mobilenetv3_large_100"),
    "convnext_tiny": _timm("convnext_tiny"),
    "vit_base": _timm("vit_base_patch16_224"),
    "swin_tiny": _timm("swin_tiny_patch4_window7_224"),
    "mlp_mixer": _timm("mixer_b16_224"),
    "bert_base": _transformers("bert", lambda: _tokens(32, 512)),
    "gpt2_small": _transformers("gpt2", lambda: _tokens(8, 1024)),
    "llama_1b": _decoder("llama", 16, 2048, 8192, 32, 8),
    "gemma2_2b": _decoder("gemma2", 26, 2304, 9216, 8, 4, head_dim=256),
    "t5_encoder": _transformers("t5", lambda: _tokens(32, 512), "encoder"),
    "whisper_encoder": _transformers("whisper", lambda: _floats(16, 80, 3000), "encoder"),
    "wav2vec2": _transformers("wav2vec2", lambda: _floats(8, 160_000)),
    "segformer": _transformers("segformer", lambda: _floats(16, 3, 512, 512)),
    "diffusion_unet": _diffusers(
        "UNet2DConditionModel",
        lambda: {
            "sample": _floats(8, 4, 64, 64),
            "timestep": _tokens(8),
            "encoder_hidden_states": _floats(8, 77, 768),
        },
        cross_attention_dim=768,
    ),
    "vae_decoder": _diffusers(
        "AutoencoderKL",
        lambda: {"sample": _floats(4, 4, 64, 64)},
        "decoder",
        block_out_channels=(128, 256, 512, 512),
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        layers_per_block=2,
    ),
    "dit_xl": _diffusers(
        "DiTTransformer2DModel",
        lambda: {
            "hidden_states": _floats(32, 4, 32, 32),
            "timestep": _tokens(32),
            "class_labels": _tokens(32),
        },
    ),
    "lstm_200_steps": lambda: (_Recurrent(), [_floats(200, 64, 512)], {}),
}


@dataclass(frozen=True)
class Kernel:
    """All launches of one kernel. Times are modelled, in seconds."""

    network: str
    name: str
    runs: int
    modelled: float
    floor: float
    limit: str
    place: str


@dataclass(frozen=True)
class Planned:
    kernels: list[Kernel]
    # Elapsed: PyTorch's tracing and our importer, and then luminal-compile.
    tracing_seconds: float
    compiling_seconds: float


def _plan(name: str) -> Planned:
    import luminal

    with torch.device("meta"):
        module, arguments, keywords = ARCHITECTURES[name]()
    module = module.bfloat16().eval().requires_grad_(False)

    def run(*values: torch.Tensor) -> Any:
        return module(*values[: len(arguments)], **dict(zip(keywords, values, strict=False)))

    compiling, compile_ = 0.0, luminal.Module._compile

    def timed(*given: Any) -> bytes:
        nonlocal compiling
        compiling -= time.monotonic()
        result = compile_(*given)
        compiling += time.monotonic()
        return result

    start = time.monotonic()
    with mock.patch.object(luminal.Module, "_compile", timed):
        plan = luminal.plan(run, *arguments, *keywords.values(), chip="sm_90a")
    elapsed = time.monotonic() - start
    kernels = []
    for launch, runs in Counter(plan.launches).items():
        file, line = launch.lines[-1] if launch.lines else ("", 0)
        place = f"{Path(file).name}:{line}" if file else ""
        times = launch.modelled_seconds, launch.floor_seconds or launch.modelled_seconds
        modelled, floor = (runs * each for each in times)
        kernels.append(Kernel(name, launch.kernel, runs, modelled, floor, launch.limit, place))
    return Planned(kernels, elapsed - compiling, compiling)


def measure(name: str, build: Path) -> Planned:
    settings = {"LUMINAL_BUILD_DIR": str(build), "LUMINAL_CACHE_DIR": ""}
    printed = call(sys.executable, __file__, name, **settings)
    fields = json.loads(printed.rpartition(_MARK)[2].splitlines()[0])
    return Planned(**fields | {"kernels": [Kernel(**each) for each in fields["kernels"]]})


def _total(planned: Planned) -> float:
    return sum(kernel.modelled for kernel in planned.kernels)


def _networks(results: Mapping[str, Planned]) -> Table:
    def row(planned: Planned) -> list[str]:
        ratio = _total(planned) / sum(kernel.floor for kernel in planned.kernels)
        figures = 1e3 * _total(planned), ratio, planned.tracing_seconds, planned.compiling_seconds
        return [str(sum(kernel.runs for kernel in planned.kernels)), *map(spell, figures)]

    header = ["Network", "Launches", "Modelled ms", "Of the floors", "Tracing, s", "Compiling, s"]
    return [header] + [[name, *row(planned)] for name, planned in results.items()]


def _farthest_kernels(results: Mapping[str, Planned]) -> Table:
    """By the share of its network's time that each spends above its floor."""

    def excess(kernel: Kernel) -> float:
        return (kernel.modelled - kernel.floor) / _total(results[kernel.network])

    def row(kernel: Kernel) -> list[str]:
        ratio = spell(kernel.modelled / kernel.floor)
        return [kernel.place, str(kernel.runs), ratio, f"{excess(kernel):.0%}", kernel.limit]

    kernels = sorted((k for each in results.values() for k in each.kernels), key=excess)
    header = ["Network", "Line", "Runs", "Of its floor", "Of the network, above it", "Limit"]
    return [header] + [[kernel.network, *row(kernel)] for kernel in kernels[::-1][:_LISTED]]


def describe(results: Mapping[str, Planned]) -> str:
    return f"{markdown(_networks(results))}\n\n{markdown(_farthest_kernels(results))}"


if __name__ == "__main__":
    print(f"\n{_MARK}{json.dumps(asdict(_plan(sys.argv[1])))}")
