"""Means of a model's input embeddings, which know the words and nothing that the model makes of them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

from harness.engine.checkpoint import Checkpoint
from harness.engine.prompts import PromptIds, by_trunk
from harness.engine.sources import WEIGHTS, WEIGHTS_INDEX, adapter_weights

Embed = Callable[[Sequence[int]], torch.Tensor]

_NAMES = ("embed_tokens.weight", "wte.weight", "embed_in.weight", "word_embeddings.weight", "tok_embeddings.weight")


def mean_embeddings(embed: Embed, prompts: Sequence[PromptIds], width: int) -> Iterator[tuple[int, bytes]]:
    """Each prompt's row and its mean as float32, which is zero for an empty one. A trunk is summed once."""
    for rows in by_trunk(prompts):
        trunk = prompts[rows[-1]].trunk[: prompts[rows[-1]].shared]
        vocabulary = np.unique(np.concatenate([trunk, *(prompts[row].tail for row in rows)])).astype(int)
        table = embed(vocabulary.tolist()).float().numpy() if len(vocabulary) else np.zeros((0, width))
        running, summed = np.zeros(width), 0
        for row in rows:
            prompt = prompts[row]
            running += _sum(table, vocabulary.searchsorted(trunk[summed : prompt.shared]))
            summed, total = prompt.shared, running + _sum(table, vocabulary.searchsorted(prompt.tail))
            yield row, (total / max(len(prompt), 1)).astype("<f4").tobytes()


def _sum(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    distinct, counts = np.unique(rows, return_counts=True)
    return counts.astype(float) @ table[distinct]


def read_embeddings(checkpoint: Checkpoint) -> Embed | None:
    """From the one file that holds the matrix. None where only the loaded model could say what it is."""
    if checkpoint.spec.random_weights or (checkpoint.adapter and _adapts_embeddings(checkpoint)):
        return None
    shards = checkpoint.base.settings(WEIGHTS_INDEX).get("weight_map", {})
    files = {file for name, file in shards.items() if name.endswith(_NAMES)} if shards else {WEIGHTS}
    if len(files) != 1 or not (path := checkpoint.base.file(files.pop())):
        return None
    try:
        with safe_open(path, "pt") as weights:
            names = [name for name in list(weights.keys()) if name.endswith(_NAMES)]
            matrix = weights.get_tensor(names[0]) if len(names) == 1 else None
    except (OSError, SafetensorError):
        return None
    if matrix is None or not matrix.is_floating_point() or matrix.itemsize < 2:
        return None
    return lambda ids: matrix[list(ids)].to(getattr(torch, checkpoint.dtype))


def _adapts_embeddings(checkpoint: Checkpoint) -> bool:
    assert checkpoint.adapter
    with safe_open(adapter_weights(checkpoint.adapter), "pt") as weights:
        parts = {part for name in list(weights.keys()) for part in name.split(".")}
    return any(name.removesuffix(".weight") in parts for name in (*_NAMES, "lm_head"))
