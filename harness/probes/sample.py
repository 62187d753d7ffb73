"""A study's rows, validated and put in a form that depends on their content alone."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harness.errors import InputError
from harness.probes.candidates import BatchedCandidate, Candidate, Features, as_matrix
from harness.probes.repeats import Repeats, find_repeats
from harness.stats.groups import canonicalise, row_keys
from harness.stats.inputs import as_categories, as_codes, as_labels, require_same_length
from harness.stats.strata import Circumstances, in_mixed_strata, match_strata


@dataclass(frozen=True)
class Sample:
    """The arrays have an entry for each place in the canonical order. `rows` gives the caller's row at each place."""

    candidates: dict[str, Candidate]
    rows: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    domains: np.ndarray
    domain_names: list[str]
    places: np.ndarray  # for each of the caller's rows, its place, or that of the row it repeats
    merged_groups: int
    circumstances: Circumstances | None = None

    @property
    def clusters(self) -> np.ndarray:
        return self.circumstances.clusters(self.groups) if self.circumstances else self.groups

    @property
    def crossed(self) -> np.ndarray | None:
        return self.circumstances.crossed if self.circumstances else None

    @cached_property
    def matched(self) -> np.ndarray | None:
        """Strata of like circumstances, or None where they would only repeat the domains."""
        if self.circumstances is None:
            return None
        strata = match_strata(self.domains, self.circumstances, self.labels, self.groups)
        compared = in_mixed_strata(self.domains, self.labels)
        return strata if len(np.unique(strata[compared])) > len(np.unique(self.domains[compared])) else None

    def in_domain(self, name: str) -> np.ndarray:
        return np.flatnonzero(self.domains == self.domain_names.index(name))

    def describe(self) -> dict[str, int]:
        return {
            "rows": len(self.rows),
            "positives": int(self.labels.sum()),
            "groups": int(self.groups.max() + 1),
            "repeated_rows": len(self.places) - len(self.rows),
            "merged_groups": self.merged_groups,
        }

    def notes(self) -> list[str]:
        notes = []
        if self.merged_groups:
            notes.append(f"{self.merged_groups:,} groups were joined to others that hold the same features")
        if repeated := len(self.places) - len(self.rows):
            notes.append(f"{repeated:,} rows repeat another row of their group and were not counted again")
        return notes


def prepare_sample(
    features: Features,
    labels: ArrayLike,
    groups: Any,
    domains: Any,
    circumstances: Circumstances | None = None,
    also: Sequence[np.ndarray] = (),
) -> Sample:
    """`domains` may be None for one domain. `also` holds any further columns in which rows can differ."""
    candidates, truth, named_groups = as_candidates(features), as_labels(labels), as_codes(groups)
    domain_names, domain_codes = as_categories(np.full(len(truth), "all") if domains is None else domains, "domains")
    shown = {name: _features_of(candidate) for name, candidate in candidates.items()}
    matrices = {f"features of {name}": matrix for name, matrix in shown.items() if matrix is not None}
    require_same_length(labels=truth, groups=named_groups, domains=domain_codes, **matrices)
    if circumstances is not None:
        require_same_length(labels=truth, circumstances=circumstances)
    if matrices:
        repeats = find_repeats(list(matrices.values()), named_groups)
    else:
        repeats = Repeats(row_keys(np.arange(len(truth))), np.ones(len(truth), dtype=bool), named_groups)

    prompts = row_keys(repeats.keys, domain_codes)
    if circumstances is not None:
        also = [circumstances.exact, *circumstances.measures.T, *also]
    # Columns that tell no further rows apart stay out of the order, so that gates share their folds and fits.
    for column in also:
        if len(np.unique(finer := row_keys(prompts, column))) > len(np.unique(prompts)):
            prompts = finer
    contents = row_keys(prompts, truth)
    canonical = canonicalise(repeats.groups, contents)
    _, kinds, copies = np.unique(row_keys(contents, repeats.groups), return_inverse=True, return_counts=True)
    kept = copies[kinds] // np.gcd.reduce(copies)
    # Copies of a prompt that ever differ in label are separate rollouts, whose counts matter. Others add nothing.
    identified = row_keys(prompts, repeats.groups)[repeats.identifying]
    if len(np.unique(identified)) == len(np.unique(kinds[repeats.identifying])):
        kept[repeats.identifying] = 1
    rows = np.repeat(canonical.rows, kept[canonical.rows])
    place_of_kind = np.empty(len(copies), dtype=np.intp)
    place_of_kind[kinds[rows]] = np.arange(len(rows))
    return Sample(
        candidates=candidates,
        rows=rows,
        labels=truth[rows],
        groups=np.repeat(canonical.groups, kept[canonical.rows]),
        domains=domain_codes[rows],
        domain_names=domain_names,
        places=place_of_kind[kinds],
        merged_groups=int(named_groups.max() - canonical.groups.max()),
        circumstances=None if circumstances is None else circumstances[rows],
    )


def as_candidates(features: Features) -> dict[str, Candidate]:
    """Named candidates. A bare array gets the paper's logistic probe."""
    named = features if isinstance(features, Mapping) else {"probe": features}
    if not named:
        raise InputError("there are no features to search")
    candidates: dict[str, Candidate] = {}
    for name, value in named.items():
        if str(name) in candidates:
            raise InputError(f"two configurations are named {str(name)!r}")
        if not isinstance(value, Candidate):
            from harness.probes.logistic import Logistic  # which needs torch

            try:
                value = Logistic(value)
            except InputError as error:
                raise InputError(f"{name}: {error}" if named is features else str(error)) from None
        candidates[str(name)] = value
    return dict(sorted(candidates.items(), key=lambda item: _natural(item[0])))


def _natural(name: str) -> list[str]:
    """Sorts L2 before L10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _features_of(candidate: Candidate) -> np.ndarray | None:
    if isinstance(candidate, BatchedCandidate):
        return candidate.features
    features = getattr(candidate, "features", None)
    return as_matrix(features) if isinstance(features, np.ndarray) and features.ndim <= 2 else None
