"""Laying a batch of sequences out as a model's inputs.

As a prefix tree, each distinct prefix passes the norms, projections and MLPs once, and nothing is padded. Only
attention sees the sequences whole or, where they share nearly all their tokens, the tree through a mask.
Architectures that mix tokens in any other way are padded instead.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from harness.engine.batching import MAX_SHARING, shared_length
from harness.engine.devices import upload

_TREE_MODELS = {"llama", "mistral", "qwen2", "qwen3", "gemma3_text", "gpt2"}
_TREE_ATTENTION = "preaction_prefix_tree"
_SIMILAR_LENGTH = 0.8
_MASKED_QUERIES = 1024  # in one attention call
# cuDNN's kernel is left out: it builds a plan for each new shape, and no two batches have the same.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Layout(NamedTuple):
    """The model's inputs, and for each sequence where its tokens lie in the flattened batch."""

    inputs: dict[str, Any]
    places: list[np.ndarray]


class _Group(NamedTuple):
    """Paths that one attention call serves. Their nodes before `start` are other paths' to compute."""

    paths: torch.Tensor  # [sequences, length] nodes
    start: int


class _Branches(NamedTuple):
    """Consecutive nodes that one attention call serves. Nodes are numbered depth first, so a node's descendants are
    those from itself up to its `ends`."""

    nodes: torch.Tensor  # the first one's ancestors, and then these
    positions: torch.Tensor
    ends: torch.Tensor
    start: int  # the number of those ancestors


class _Tree(NamedTuple):
    groups: list[_Group]
    branches: list[_Branches]
    homes: torch.Tensor  # for each node, one place where it lies in the groups' flattened outputs


def can_share_prefixes(config: Any) -> bool:
    return config.model_type in _TREE_MODELS and config._attn_implementation == "sdpa"


def lay_out_padded(sequences: Sequence[np.ndarray], device: torch.device) -> Layout:
    """Padding on the right needs no mask, since no token sees a later one, and leaves positions as they are."""
    ids = _padded(sequences)
    places = [row * ids.shape[1] + np.arange(len(each)) for row, each in enumerate(sequences)]
    return Layout({"input_ids": upload(ids, device)}, places)


def lay_out_tree(sequences: Sequence[np.ndarray], device: torch.device) -> Layout:
    """Each sequence shares the nodes of its common prefix with the one before it."""
    ids, positions, places, count = [], [], [], 0
    previous = path = np.empty(0, dtype=np.int64)
    for sequence in sequences:
        shared = shared_length(previous, sequence)
        own = np.arange(shared, len(sequence))
        previous, path = sequence, np.concatenate([path[:shared], count + own - shared])
        ids.append(sequence[shared:])
        positions.append(own)
        places.append(path)
        count += len(own)

    depths, shares = np.concatenate(positions), np.array([own[0] for own in positions])
    bushy = sum(map(len, places[1:])) > MAX_SHARING * (count - len(places[0]))
    inputs = {
        "input_ids": upload(np.concatenate(ids, dtype=np.int64)[None], device),
        "position_ids": upload(depths[None], device),
        "prefix_tree": _bush(places, shares, depths, device) if bushy else _tree(places, shares, device),
    }
    return Layout(inputs, places)


@contextmanager
def attending_to(layout: Layout, config: Any) -> Iterator[None]:
    usual = config._attn_implementation
    if "prefix_tree" in layout.inputs:
        config._attn_implementation = _TREE_ATTENTION
    try:
        with sdpa_kernel(_KERNELS):
            yield
    finally:
        config._attn_implementation = usual


@contextmanager
def only_at(tokens: torch.Tensor, mlp: torch.nn.Module) -> Iterator[None]:
    """Run an MLP on some of a tree's nodes alone. Its output is zero at the others."""
    shapes = []

    def pick(_module: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        (hidden,) = inputs
        shapes.append(hidden.shape)
        return hidden.index_select(1, tokens.to(hidden.device))

    def spread(_module: Any, _inputs: Any, output: torch.Tensor) -> torch.Tensor:
        return output.new_zeros(shapes.pop()).index_copy_(1, tokens.to(output.device), output)

    with mlp.register_forward_pre_hook(pick), mlp.register_forward_hook(spread):
        yield


def _tree(paths: list[np.ndarray], shared: np.ndarray, device: torch.device) -> _Tree:
    # Leaving a shared prefix's queries out takes a mask. That pays on a CPU, but a GPU's fastest kernel takes none.
    lengths = np.array([len(path) for path in paths])
    starts = np.where((2 * shared > lengths) & (device.type == "cpu"), shared, 0)
    similar = [*_by_length(np.flatnonzero(starts == 0), lengths), *_by_length(np.flatnonzero(starts), lengths)]
    groups = [(_padded([paths[row] for row in rows]), int(starts[rows].min())) for rows in similar]
    # Padding repeats a path's last node, so a node's first place is never padding.
    homes = np.unique(np.concatenate([nodes[:, start:] for nodes, start in groups], axis=None), return_index=True)[1]
    return _Tree([_Group(upload(nodes, device), start) for nodes, start in groups], [], upload(homes, device))


def _bush(paths: list[np.ndarray], shared: np.ndarray, positions: np.ndarray, device: torch.device) -> _Tree:
    """For many short ends on long paths, as at the turns of one episode. No query is computed twice."""
    count, leaves = len(positions), np.array([path[-1] for path in paths])
    ends = np.full(count, count)
    for path, kept in zip(paths, shared[1:], strict=False):
        ends[path[kept:]] = path[-1] + 1
    branches = []
    for first in range(len(paths[0]), count, _MASKED_QUERIES):
        ancestors = paths[leaves.searchsorted(first)][: positions[first]]
        nodes = np.concatenate([ancestors, np.arange(first, min(first + _MASKED_QUERIES, count))])
        uploaded = upload(nodes, device), upload(positions[nodes], device), upload(ends[nodes], device)
        branches.append(_Branches(*uploaded, len(ancestors)))
    return _Tree([_Group(upload(paths[0][None], device), 0)], branches, upload(np.arange(count), device))


def _by_length(rows: np.ndarray, lengths: np.ndarray) -> list[list[int]]:
    groups: list[list[int]] = []
    for row in rows[np.argsort(-lengths[rows], kind="stable")]:
        if not groups or lengths[row] < _SIMILAR_LENGTH * lengths[groups[-1][0]]:
            groups.append([])
        groups[-1].append(row)
    return groups


def _attend_along_paths(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, _mask: None, **options: Any
) -> tuple[torch.Tensor, None]:
    tree, device = options["prefix_tree"], query.device
    query, key, value = (each[0].transpose(0, 1).contiguous() for each in (query, key, value))  # nodes first
    outputs = []
    for paths, start, mask in _calls(tree, options.get("sliding_window"), device):
        gathered = _along(query, paths[:, start:]), _along(key, paths), _along(value, paths)
        output, _ = sdpa_attention_forward(module, *gathered, mask, scaling=options.get("scaling"))
        outputs.append(output.flatten(0, 1))
    return torch.cat(outputs).index_select(0, tree.homes.to(device))[None], None


def _calls(
    tree: _Tree, window: int | None, device: torch.device
) -> Iterator[tuple[torch.Tensor, int, torch.Tensor | None]]:
    """Each attention call's keys, where among them its queries start, and its mask unless that is plainly causal."""
    for paths, start in tree.groups:
        length, mask = paths.shape[1], None
        if start or length > (window or length):
            mask = torch.ones(length - start, length, dtype=torch.bool, device=device)
            mask = mask.tril_(start).triu_(start + 1 - (window or length))[None, None]
        yield paths, start, mask
    for branches in tree.branches:
        start, (nodes, positions, ends) = branches.start, (each.to(device) for each in branches[:3])
        mask = (nodes <= nodes[start:, None]) & (nodes[start:, None] < ends)
        if window:
            mask &= positions > positions[start:, None] - window
        yield nodes[None], start, mask[None, None]


def _along(nodes: torch.Tensor, paths: torch.Tensor) -> torch.Tensor:
    """[sequences, heads, length, head width]."""
    return nodes.index_select(0, paths.to(nodes.device).flatten()).unflatten(0, paths.shape).transpose(1, 2)


def _padded(rows: Sequence[np.ndarray]) -> np.ndarray:
    padded = np.empty((len(rows), max(map(len, rows))), dtype=np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)], target[len(row) :] = row, row[-1]
    return padded


AttentionInterface.register(_TREE_ATTENTION, _attend_along_paths)
