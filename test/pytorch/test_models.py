"""Models with their real weights. `./dev test` takes GPT-2, and `./dev test-models` the rest."""

import itertools
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from comparing import luminal_compile, relative_error
from models import MODELS

SCRIPT = Path(__file__).parents[2] / "examples/generate.py"
generate = runpy.run_path(str(SCRIPT))
PROMPT = "The capital of France"


def downloaded(*values):
    return pytest.param(*values, marks=pytest.mark.downloads)


@pytest.mark.parametrize(
    ("name", "device"),
    [
        (name, device) if (name, device) == ("gpt2", "cpu") else downloaded(name, device)
        for name in MODELS
        for device in ("cpu", "emulator")
    ],
)
def test_a_model_is_one_graph_and_matches_eager(name, device, compiled):
    model, inputs = MODELS[name].load(), MODELS[name].inputs(32 if name == "resnet50" else 4)
    with torch.no_grad():
        error = relative_error(luminal_compile(model, device)(*inputs), model(*inputs))
    print(f"{name} on {device}: {error:.1e}")
    assert error < 1e-4
    assert len(compiled) == 1


def language_model(name):
    hub_name = MODELS[name].hub_name
    model = transformers.AutoModelForCausalLM.from_pretrained(hub_name, dtype="float32")
    return model, transformers.AutoTokenizer.from_pretrained(hub_name).encode(PROMPT)


def eagers_tokens(model, prompt, count):
    tokens = list(prompt)
    with torch.no_grad():
        for _ in range(count):
            tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
    return tokens[len(prompt) :]


@pytest.mark.parametrize(
    ("name", "device", "count"),
    [("gpt2", "cpu", 20), ("gpt2", "emulator", 3), downloaded("smollm2", "cpu", 8)],
)
def test_greedy_tokens_are_eagers(name, device, count):
    model, prompt = language_model(name)
    generator = generate["Generator"](model, device, 32)
    stream = generator.stream(prompt)
    for want in eagers_tokens(model, prompt, count):
        assert next(stream) == want
        kernels = [launch["kernel"] for launch in generator.step.report["launches"]]
        assert kernels == ([] if device == "cpu" else ["main_megakernel", "main_checks"])


@pytest.mark.parametrize("bits", [8, 4])
def test_a_quantised_weight_is_within_half_a_step(bits):
    weight = torch.randn(5, 128)
    layer = generate["Quantised"](weight, None, bits)
    for unpacked in (layer(torch.eye(128)).T, layer.weight):
        assert relative_error(unpacked, weight) < 0.501 / (2 ** (bits - 1) - 1)


@pytest.mark.parametrize("bits", [8, 4])
def test_quantised_weights(bits, device):
    sizes = {
        "hidden_size": 64,
        "intermediate_size": 128,
        "vocab_size": 99,
        "initializer_range": 0.1,
    }
    config = transformers.LlamaConfig(
        num_hidden_layers=1, num_attention_heads=4, num_key_value_heads=2, **sizes
    )
    model, prompt = transformers.LlamaForCausalLM(config).eval(), [5, 6, 7]
    generate["quantise"](model.base_model, bits)
    generator = generate["Generator"](model, device, 16)
    assert sum(weight.dtype == torch.int8 for weight in generator.weights) == 7
    assert list(itertools.islice(generator.stream(prompt), 6)) == eagers_tokens(model, prompt, 6)


def test_sampling_keeps_the_likeliest_tokens_that_reach_top_p():
    logits = torch.tensor([0.15, 0.5, 0.05, 0.3]).log()
    assert {generate["sample"](logits, 1, 0.7) for _ in range(200)} == {1, 3}
    assert {generate["sample"](logits, 1, 1) for _ in range(400)} == {0, 1, 2, 3}
    assert {generate["sample"](logits, 1e-3, 1) for _ in range(50)} == {1}


@pytest.mark.downloads
def test_the_script_answers_a_question():
    words = ["What is the capital of France?", "--chat", f"--model={MODELS['smollm2'].hub_name}"]
    words += ["--device=cpu", "--weights=int8", "--temperature=0", "--tokens=12"]
    assert "Paris" in subprocess.check_output([sys.executable, SCRIPT, *words], text=True)
