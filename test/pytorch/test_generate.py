"""examples/generate.py on tiny random models of many families, against eager without a cache."""

import copy
import runpy
from pathlib import Path
from types import SimpleNamespace

import luminal
import pytest
import tokenizers
import torch
import transformers
from comparing import relative_error

SCRIPT = Path(__file__).parents[2] / "examples/generate.py"
generate = SimpleNamespace(**runpy.run_path(str(SCRIPT)))

WINDOW, CAPACITY = 4, 16
# Large weights make attention sharp and the soft caps bite.
SIZES = {
    "vocab_size": 99,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "max_position_embeddings": CAPACITY,
    "initializer_range": 0.3,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GROUPED = {"num_key_value_heads": 2}
MIXED = GROUPED | {
    "head_dim": 16,
    "num_hidden_layers": 2,
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention"],
}
LONG_ROPE = {
    "rope_type": "longrope",
    "short_factor": [1.0] * 4,
    "long_factor": [3.0] * 4,
    "original_max_position_embeddings": 6,
}
FAMILIES = {
    "llama": GROUPED | {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}},
    "mistral": GROUPED | {"sliding_window": WINDOW},
    # Its head_dim is None.
    "mixtral": GROUPED | {"sliding_window": WINDOW, "num_local_experts": 4},
    "gemma2": MIXED | {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0},
    "gemma3_text": MIXED,
    "granite": GROUPED | {"logits_scaling": 8.0, "embedding_multiplier": 3.0},
    "cohere": GROUPED | {"logit_scale": 0.25},
    "qwen3": MIXED | {"use_sliding_window": True},
    "gpt2": {},
    # ALiBi.
    "bloom": {},
    "mpt": {},
    # LongRoPE, whose frequencies switch at a length.
    "phi3": {
        "num_hidden_layers": 2,
        "original_max_position_embeddings": 6,
        "rope_parameters": LONG_ROPE,
    },
    # Chunks, and queries that are scaled by their position.
    "llama4_text": GROUPED
    | {
        "head_dim": 8,
        "attention_chunk_size": WINDOW,
        "layer_types": ["chunked_attention"],
        "no_rope_layers": [0],
        "floor_scale": 2,
        "moe_layers": [],
        "intermediate_size_mlp": 48,
    },
    # Its keys and values differ in depth.
    "deepseek_v3": {
        "num_key_value_heads": 4,
        "q_lora_rank": 8,
        "kv_lora_rank": 16,
        "qk_rope_head_dim": 8,
        "qk_nope_head_dim": 4,
        "v_head_dim": 6,
    },
}


def tiny(family, **settings):
    config = transformers.AutoConfig.for_model(
        family, **copy.deepcopy(SIZES | FAMILIES.get(family, {}) | settings)
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def assert_logits_are_eagers(model, device, steps):
    """Each step is how many tokens are cached, and how many there are."""
    reference = copy.deepcopy(model)
    reference.set_attn_implementation("eager")
    generator = generate.Generator(model, device, CAPACITY)
    tokens = torch.randint(3, SIZES["vocab_size"], (CAPACITY,))
    for cached, length in steps:
        with torch.no_grad():
            want = reference(tokens[None, :length], use_cache=False).logits[0, -1]
        got = generator.logits(tokens[:length].tolist(), cached)
        assert relative_error(got, want) < 1e-4, (cached, length)
    return generator


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_are_eagers_on_both_sides_of_the_window(family):
    one_by_one = [(length - 1, length) for length in range(1, CAPACITY)]
    prompts = [(0, 3), (3, 9), (9, 10), (0, WINDOW), (0, CAPACITY - 1)]
    assert_logits_are_eagers(tiny(family), "cpu", one_by_one + prompts)


def test_a_step_is_one_kernel_that_updates_its_cache_in_place():
    steps = [(0, 3), (3, 4), (4, 5), (5, 11), (11, 12)]
    model = tiny("gemma2", num_hidden_layers=1, layer_types=["sliding_attention"])
    step = assert_logits_are_eagers(model, "emulator", steps).step
    assert [each["kernel"] for each in step.report["launches"]] == [
        "main_megakernel",
        "main_checks",
    ]
    donated = [argument.shape for argument in step.arguments if argument.donated_to is not None]
    assert donated == [(1, 2, CAPACITY, 16)] * 2


@pytest.mark.parametrize("family", ["gpt2", "granite"])
def test_only_the_last_position_goes_through_the_head(family):
    model, shapes = tiny(family), []
    with torch.no_grad():
        step = generate.Step(model, CAPACITY)
        model.lm_head.register_forward_hook(lambda _, inputs, output: shapes.append(output.shape))
        step(torch.arange(5), torch.arange(5))
    assert shapes == [(1, 1, SIZES["vocab_size"])]


@pytest.mark.parametrize(
    ("family", "settings", "why"),
    [
        ("mamba", {}, "MambaForCausalLM: its LinearAttentionLayer holds more than keys and values"),
        ("rwkv", {"num_hidden_layers": 2}, "RwkvForCausalLM: it has no plain cache"),
        ("llama", {"is_causal": False, "num_hidden_layers": 2}, "its logits with a cache are not"),
        ("llama4_text", {"no_rope_layers": [1]}, "cannot compile aten.polar"),
        ("gpt2", {"max_position_embeddings": 15}, "tokens are 16; the model takes 15"),
    ],
)
def test_what_cannot_be_run_right_is_refused(family, settings, why):
    with pytest.raises(luminal.Error, match=why):
        generate.Generator(tiny(family, **settings), "cpu", CAPACITY)


def test_a_linear_layer_that_does_more_is_not_quantised():
    class Router(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x).sigmoid()

    layers = torch.nn.Sequential(torch.nn.Linear(64, 64), Router(64, 2))
    assert generate.quantise(layers, 8) == 1
    assert [type(layer) for layer in layers] == [generate.Quantised, Router]


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
@pytest.mark.parametrize("temperature", [0, 1])
def test_logits_that_overflowed_give_no_token(value, temperature):
    with pytest.raises(luminal.Error, match="not finite"):
        generate.sample(torch.tensor([1, value, 2]), temperature, 1)


def test_the_script_stops_at_any_of_the_models_end_tokens(tmp_path, monkeypatch, capsys):
    words = {f"w{number}": number for number in range(SIZES["vocab_size"])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(tmp_path)
    model, tokens = tiny("llama"), [5, 6]
    for _ in range(4):
        tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
    assert tokens[-1] not in tokens[:-1]
    model.generation_config.eos_token_id = [98, tokens[-1]]
    model.save_pretrained(tmp_path)
    options = [f"--model={tmp_path}", "--device=cpu", "--temperature=0", "--tokens=10"]
    monkeypatch.setattr("sys.argv", ["generate.py", "w5 w6", *options])
    generate.main()
    assert capsys.readouterr().out.split() == [f"w{token}" for token in tokens[:-1]]
