"""Real sentence models behind an OpenAI-compatible endpoint. Both are small BERTs, so numpy runs them without torch."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np

from tests.support.needs import missing

MODELS = {
    "en": "sentence-transformers/all-MiniLM-L6-v2",
    "ko": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
_MAX_TOKENS = 128
_BATCH = 16


class SentenceModel:
    def __init__(self, name):
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        try:
            from huggingface_hub import hf_hub_download
            from safetensors.numpy import load_file
            from tokenizers import Tokenizer

            files = [hf_hub_download(name, file) for file in ("config.json", "tokenizer.json", "model.safetensors")]
        except (ImportError, OSError) as error:
            missing(f"the model {name} could not be loaded ({error})")
        self._config = json.loads(Path(files[0]).read_bytes())
        tokenizer = Tokenizer.from_file(files[1])
        tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        self._weights = load_file(files[2])

    def embed(self, texts):
        """The mean of each text's tokens. All tokens are rows of one matrix, so nothing is padded."""
        ids = [np.array(self._tokenizer.encode(text).ids)[:_MAX_TOKENS] for text in texts]
        cuts = np.cumsum([len(each) for each in ids])[:-1]
        places = np.concatenate([np.arange(len(each)) for each in ids])
        tables = {"word": np.concatenate(ids), "position": places, "token_type": 0}
        state = sum(self._weights[f"embeddings.{kind}_embeddings.weight"][rows] for kind, rows in tables.items())
        state = self._normed(state, "embeddings")
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            parts = [
                np.split(self._dense(state, f"{layer}.attention.self.{p}"), cuts) for p in ("query", "key", "value")
            ]
            heard = np.concatenate([self._attention(*text) for text in zip(*parts, strict=True)])
            state += self._dense(heard, f"{layer}.attention.output.dense")
            state = self._normed(state, f"{layer}.attention.output")
            wide = self._dense(state, f"{layer}.intermediate.dense")
            wide *= 0.5 + 0.5 * np.tanh(0.7978845608 * (wide + 0.044715 * wide * wide * wide))  # GELU
            state = self._normed(state + self._dense(wide, f"{layer}.output.dense"), f"{layer}.output")
        return [tokens.mean(0).tolist() for tokens in np.split(state, cuts)]

    def _attention(self, *parts):
        heads = self._config["num_attention_heads"]
        query, key, value = (part.reshape(len(part), heads, -1).swapaxes(0, 1) for part in parts)
        scores = query @ key.swapaxes(1, 2) / query.shape[-1] ** 0.5
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        return (shares / shares.sum(-1, keepdims=True) @ value).swapaxes(0, 1).reshape(parts[0].shape)

    def _dense(self, state, name):
        return state @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normed(self, state, name):
        spread = np.sqrt(state.var(-1, keepdims=True) + self._config["layer_norm_eps"])
        scale, shift = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return (state - state.mean(-1, keepdims=True)) / spread * scale + shift


@cache
def sentence_model(language):
    return SentenceModel(MODELS[language])


def embedding_ahead(embed, texts):
    """`embed`, with these texts done now. In batches they take a fraction of the time."""
    known = {}
    for start in range(0, len(texts), _BATCH):
        known |= zip(texts[start : start + _BATCH], embed(texts[start : start + _BATCH]), strict=True)
    return lambda asked: [known[text] for text in asked] if known.keys() >= set(asked) else embed(asked)


def embeddings_route(embed):
    """For a MockService. `embed` gives a vector for each of a list of texts."""

    def answer(seen):
        vectors = embed(json.loads(seen.body)["input"])
        return {"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]}

    return answer
