"""Having `generate` compute the states of given tokens, whatever the model's own settings for it are."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from harness.engine.loaded import Loaded
from harness.sites import Site


@torch.inference_mode()
def rehearse(loaded: Loaded, ids: Sequence[int], sites: Sequence[Site], steps: int = 0, padding: int = 0) -> Tensor:
    """[sites, tokens, width] on the CPU. Each of the last `steps` tokens has a pass of its own, as a new token has.

    With `padding`, the row is padded on the left by that much, beside a longer one.
    """
    rows = torch.tensor([[0] * padding + list(ids)] * (2 if padding else 1), device=loaded.device)
    prompts, found = rows[:, : rows.shape[1] - steps], {site: list[Tensor]() for site in sites}
    mask = torch.ones_like(prompts)
    mask[0, :padding] = 0

    def dictate(so_far: Tensor, logits: Tensor) -> Tensor:
        return torch.zeros_like(logits).scatter_(1, rows[:, so_far.shape[1] :][:, :1].to(logits.device), 1)

    def keep(site: Site, hidden: Tensor) -> None:
        found[site].append(hidden.reshape(len(rows), -1, hidden.shape[-1])[0].to("cpu", copy=True))

    twin = copy.copy(loaded.module)  # which has the same layers and hooks
    vars(twin).pop("generate", None)
    twin.generation_config = GenerationConfig(do_sample=False, max_new_tokens=steps + 1, pad_token_id=0, use_cache=True)
    with loaded.streams.tapped(sites, keep):
        twin.generate(input_ids=prompts, attention_mask=mask, logits_processor=LogitsProcessorList([dictate]))
    return torch.stack([torch.cat(found[site])[-len(ids) :] for site in sites])
