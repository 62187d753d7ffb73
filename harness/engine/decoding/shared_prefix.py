"""The fast path: draw rollouts from a `Decoder`."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import torch

from harness.engine.decoding.decoder import Decoder
from harness.engine.decoding.draws import draw_tokens, fetch_tokens
from harness.engine.decoding.forward import Forward
from harness.engine.decoding.jobs import Job
from harness.engine.decoding.prefixes import share_prefixes
from harness.engine.loading import Loaded
from harness.engine.sampling import DecodingPath, Sampling, Steering
from harness.progress import progress

STRIDE = 16  # steps that a CUDA graph runs ahead before we look for stop tokens, since looking idles the GPU


class SharedPrefix:
    name: DecodingPath = "shared-prefix"
    resumes = True

    def __init__(
        self, loaded: Loaded, sampling: Sampling, steering: Steering | None, stop_ids: Collection[int]
    ) -> None:
        self._loaded, self._sampling, self._steering, self._stop_ids = loaded, sampling, steering, stop_ids

    def count_cached(self, jobs: Sequence[Job], steps: int) -> int:
        return share_prefixes([job.context[:-1] for job in jobs]).padded_tokens + len(jobs) * steps

    def run(self, jobs: Sequence[Job], steps: int) -> Iterator[Job]:
        """Draw up to `steps` more tokens for each job, and yield those that end."""
        forward = Forward(self._loaded, self._steering)
        decoder = Decoder(forward, [job.context for job in jobs], steps)
        uniforms = np.stack([job.uniforms[len(job.ids) :] for job in jobs])
        drawn = np.empty((len(jobs), steps), int)
        stride = STRIDE if forward.can_graph else 1

        live, tokens = np.arange(len(jobs)), torch.tensor([job.context[-1] for job in jobs])
        with progress("decoding", steps, "step") as bar:
            for first in range(0, steps, stride):
                stop, columns = min(first + stride, steps), []
                for step in range(first, stop):
                    logits = decoder.advance(live, tokens.clamp(min=0))
                    tokens = draw_tokens(logits.values, logits.rows, uniforms[live, step], self._sampling)
                    columns.append(tokens)
                fresh = drawn[live, first:stop] = fetch_tokens(torch.stack(columns, 1))
                leaving = np.isin(fresh, list(self._stop_ids)).any(1) | (stop == steps)
                for index in live[leaving]:
                    jobs[index].extend(drawn[index, :stop].tolist(), self._stop_ids)
                    if not jobs[index].remaining:
                        yield jobs[index]
                live, tokens = live[~leaving], torch.from_numpy(fresh[~leaving, -1])
                bar.update(stop - first)
                if not len(live):
                    break
