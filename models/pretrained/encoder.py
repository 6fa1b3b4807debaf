"""The pretrained sentence encoder, which turns a text into a vector."""

import hashlib
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.extras import require
from bpserve.models.pretrained.files import EncoderFiles, find_encoder_files, unavailable

MOST_TOKENS = 256
"""Of a text. The default encoder's authors cut there, and time grows faster than length."""

_MOST_CHARACTERS = 16 * MOST_TOKENS  # spares the tokenizer text that would be cut anyway

_loaded: dict[tuple[str, Path | None], "SentenceEncoder"] = {}
_loading = threading.Lock()


class SentenceEncoder:
    """Any number of threads may share one."""

    name: str
    checksum: str
    """SHA-256 over the model's and the tokenizer's files."""
    width: int

    def __init__(self, files: EncoderFiles) -> None:
        runtime = require("onnxruntime", extra="pretrained")
        tokenizers = require("tokenizers", extra="pretrained")
        # Loaded from the very bytes that are summed, so that the two cannot differ.
        model, vocabulary = files.model.read_bytes(), files.tokenizer.read_bytes()
        digests = (hashlib.sha256(content).digest() for content in (model, vocabulary))
        self.name, self.checksum = files.name, hashlib.sha256(b"".join(digests)).hexdigest()

        tokenizer = tokenizers.Tokenizer.from_str(vocabulary.decode())
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(MOST_TOKENS)
        self._tokenizer = tokenizer.compile()

        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = runtime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._inputs = [one.name for one in self._session.get_inputs()]
        self._outputs = [self._session.get_outputs()[0].name]
        self.width = len(self._embed_one("a " * MOST_TOKENS))  # also proves that the longest fits

    def embed(self, texts: Sequence[str]) -> Floats:
        """[rows, width] float32, each of unit length."""
        embeddings = np.empty((len(texts), self.width), np.float32)
        first_rows: dict[str, int] = {}
        for row, text in enumerate(texts):
            first = first_rows.setdefault(text, row)
            embeddings[row] = self._embed_one(text) if first == row else embeddings[first]
        return embeddings

    def _embed_one(self, text: str) -> Floats:
        """One text a run. An int8 model scales by the largest activation in its batch, so other
        texts would move this one's numbers by up to 0.03."""
        text = text[:_MOST_CHARACTERS].encode(errors="replace").decode()  # no lone surrogates
        ids = np.array([self._tokenizer.encode(text).ids or [0]], np.int64)
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        (tokens,) = self._session.run(self._outputs, {name: known[name] for name in self._inputs})
        mean = tokens.reshape(-1, tokens.shape[-1]).mean(axis=0, dtype=np.float32)
        embedding: Floats = mean / (np.linalg.norm(mean) or 1)
        return embedding


def load_sentence_encoder(name: str, downloads: Path | None = None) -> SentenceEncoder:
    """A failure is not remembered, so a later call tries again."""
    key = name, downloads
    if key not in _loaded:
        with _loading:
            if key not in _loaded:
                _loaded[key] = _load(name, downloads)
    return _loaded[key]


def _load(name: str, downloads: Path | None) -> SentenceEncoder:
    for module in ("onnxruntime", "tokenizers"):  # before a download that would be of no use
        require(module, extra="pretrained")
    files = find_encoder_files(name, downloads)
    try:
        return SentenceEncoder(files)
    except MemoryError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise unavailable(
            f"the files of {files.name} cannot be run as a sentence encoder", error
        ) from None
