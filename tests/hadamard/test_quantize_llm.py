"""The example, on a tiny Llama of random weights in Hugging Face's layout."""

import importlib.util
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tokenizers

WORDS = [f"w{number}" for number in range(40)]
MATRICES = {
    **{f"self_attn.{part}_proj": (64, 64) for part in "qo"},
    **{f"self_attn.{part}_proj": (32, 64) for part in "kv"},
    **{f"mlp.{part}_proj": (96, 64) for part in ("gate", "up")},
    "mlp.down_proj": (64, 96),
}
CONFIG = {
    "model_type": "llama",
    "vocab_size": len(WORDS),
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "hidden_size": 64,
    "intermediate_size": 96,
    "tie_word_embeddings": True,
    "rope_theta": 10000,
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    if not importlib.util.find_spec("keras_hub"):  # only the example can import it
        pytest.skip("could not import keras_hub")
    rng = np.random.default_rng(0)
    shapes = {f"layers.0.{name}": shape for name, shape in MATRICES.items()}
    weights = {n: rng.normal(size=s) / 8 for n, s in (shapes | {"embed_tokens": (40, 64)}).items()}
    for name in ("norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"):
        weights[name] = np.ones(64)
    stored = {f"model.{name}.weight": array.astype(np.float32) for name, array in weights.items()}
    safetensors.numpy.save_file(stored, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    for name, encoding in {"a": "utf-16", "b": "utf-8-sig"}.items():
        (tmp_path / name).write_text("\r\n".join(rng.choice(WORDS, 256)), encoding)

    def run(*flags):
        monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts" / "examples")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["quantize_llm", ".", "--prompt", "w1 w2", *flags])
        import quantize_llm

        quantize_llm.main()

    return run


@pytest.mark.slow
def test_it_compares_and_generates(run, capsys):
    run("--calibration", "a", "--evaluation", "b", "--length", "128", "--methods", "calibrated")
    lines = capsys.readouterr().out.splitlines()
    assert any(line.startswith("calibrated: 'w1 w2 w") for line in lines)
    exact, packed = ([float(word) for word in line.split()[1:]] for line in lines[-2:])
    assert exact[1] == 0 < packed[1] < 0.02
    assert packed[0] < exact[0] and packed[2] == pytest.approx(exact[2], 0.05)


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--calibration a --evaluation a", "are one text"), ("--evaluation c", "Cannot read")],
)
def test_bad_texts(run, flags, message):
    with pytest.raises(SystemExit, match=message):
        run(*flags.split())
