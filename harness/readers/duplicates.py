"""Find the near-duplicates among many texts, in time proportional to their length.

Texts are compared by their phrases, which are runs of three words. MinHash proposes a few partners for each text, and
each pair is then checked exactly. Text that much of the log shares is no sign that two tasks are the same.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from harness.readers.words import weight_of, words_of

COMMON_SHARE = 1 / 5  # of the log's distinct texts
TEMPLATE_SHARE = 2 / 3  # of a domain's distinct texts
FEWEST_FOR_A_TEMPLATE = 10

_LEAST_UNCOMMON_SHARED = 0.75
_LEAST_UNCOMMON_WORDS = 4
_LEAST_UNCOMMON_WORDS_IF_NUMBERS_DIFFER = 10
_LEAST_SHARED_AFTER_EDITS = 0.8
_LONGEST_EDIT = 2  # words in a row
_FEWEST_SCATTERED_EDITS = 3
_MOST_IN_ONE_PLACE = 0.6
_LEAST_COHESION = 0.7
_STRICTER = (0.85, 0.9, 0.95)

_BANDS, _PARTNERS = 24, 3
_LEAST_AGREEMENT = 0.15
_MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=2 * _BANDS, dtype=np.uint64) * np.uint64(2) + np.uint64(1)
_NONE = np.zeros(0, np.uint64)


@dataclass(slots=True)
class _Text:
    """Word `i` lies in phrases `i` to `i + 2`, since the text is padded at both ends."""

    phrases: np.ndarray
    weights: np.ndarray
    numbers: frozenset[str]
    uncommon: np.ndarray = field(init=False)  # the phrases that few texts hold
    own: np.ndarray = field(init=False)  # the phrases outside its domain's template


def near_duplicates(texts: Sequence[str], domains: Sequence[str | None]) -> list[int]:
    """A number for each text, which near-duplicates share. A text whose domain is None shapes no domain's template."""
    masked = {text: " ".join(words_of(text)) for text in set(texts)}
    distinct = {words: index for index, words in enumerate(sorted(set(masked.values())))}
    members = defaultdict(set)
    for text, domain in zip(texts, domains, strict=True):
        if domain is not None:
            members[domain].add(distinct[masked[text]])
    described = _describe(list(distinct))
    _mark_shared_text(described, [sorted(members[domain]) for domain in sorted(members)])
    pairs = {*_likely_pairs([each.phrases[each.uncommon] for each in described])}
    pairs |= {*_likely_pairs([each.phrases[each.own] for each in described])}
    links = [(a, b, likeness) for a, b in pairs if (likeness := _likeness(described[a], described[b]))]
    clusters = _cohesive_clusters(described, links)
    return [clusters[distinct[masked[text]]] for text in texts]


class _Vocabulary(dict[str, int]):
    """A word's hash, whose lowest bit says that it is half a word."""

    def __missing__(self, word: str) -> int:
        self[word] = 2 * zlib.crc32(word.encode()) + (weight_of(word) < 1)
        return self[word]


def _describe(texts: list[str]) -> list[_Text]:
    vocabulary, described = _Vocabulary(), []
    for text in texts:
        words = text.split()
        hashes = np.array([0, 0, *map(vocabulary.__getitem__, words), 0, 0], np.uint64)
        phrases = hashes[:-2] * _MULTIPLIERS[0] + hashes[1:-1] * _MULTIPLIERS[1] + hashes[2:] * _MULTIPLIERS[2]
        weights = np.where(hashes[2:-2] & np.uint64(1), np.float32(0.5), np.float32(1))
        numbers = frozenset(word for word in set(words) if word[0].isdigit())
        described.append(_Text(phrases ^ (phrases >> np.uint64(32)), weights, numbers))
    return described


def _mark_shared_text(texts: list[_Text], domains: list[list[int]]) -> None:
    """A text that breaks its domain's template is an edit of it, not a filling of its blanks, and is compared whole."""
    common = [_held_by(texts, max(2, COMMON_SHARE * len(texts)))]
    for text in texts:
        text.own = np.ones(len(text.phrases), bool)
    for domain in domains:
        if len(domain) >= FEWEST_FOR_A_TEMPLATE:
            members = [texts[index] for index in domain]
            common.append(template := _held_by(members, TEMPLATE_SHARE * len(members)))
            for text in members:
                held = _within(text.phrases, template)
                if not held.all() and _within(template, np.sort(text.phrases)).all():
                    text.own &= ~held
    everywhere = np.unique(np.concatenate(common))
    for text in texts:
        text.uncommon = ~_within(text.phrases, everywhere)


def _held_by(texts: Sequence[_Text], least: float) -> np.ndarray:
    """The phrases that at least so many of the texts hold, in order."""
    phrases, counts = np.unique(
        np.concatenate([_NONE, *(_distinct(each.phrases) for each in texts)]), return_counts=True
    )
    return phrases[counts >= least]


def _distinct(phrases: np.ndarray) -> np.ndarray:
    ordered = np.sort(phrases)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def _within(phrases: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    if not len(ordered):
        return np.zeros(len(phrases), bool)
    return ordered.take(ordered.searchsorted(phrases), mode="clip") == phrases


def _words_in(chosen: np.ndarray) -> np.ndarray:
    """Which words lie in a chosen phrase."""
    return chosen[:-2] | chosen[1:-1] | chosen[2:]


def _likely_pairs(phrases: list[np.ndarray]) -> Iterator[tuple[int, int]]:
    """Each text meets only the first text of each of its buckets, so a full bucket costs no more than its size."""
    present = np.flatnonzero([len(each) for each in phrases])
    if not len(present):
        return
    signatures = np.array([(phrases[index][:, None] * _MULTIPLIERS).min(axis=0) for index in present])
    partners = np.empty((len(present), _BANDS), int)
    for band in range(_BANDS):
        keys = signatures[:, 2 * band] + signatures[:, 2 * band + 1] * _MULTIPLIERS[0]
        _, firsts, buckets = np.unique(keys, return_index=True, return_inverse=True)
        partners[:, band] = firsts[buckets]
    partners.sort(axis=1)
    agreement = np.stack([(signatures == signatures[column]).mean(axis=1) for column in partners.T], axis=1)
    agreement[partners == np.arange(len(present))[:, None]] = 0
    agreement[:, 1:][partners[:, 1:] == partners[:, :-1]] = 0
    best = np.argsort(-agreement, axis=1, kind="stable")[:, :_PARTNERS]
    rows, ranks = np.nonzero(np.take_along_axis(agreement, best, axis=1) >= _LEAST_AGREEMENT)
    yield from zip(present[rows].tolist(), present[partners[rows, best[rows, ranks]]].tolist(), strict=True)


def _likeness(a: _Text, b: _Text) -> float:
    """The share of words that near-duplicates have in common, and 0 for other texts."""
    sides = [(text, _words_in(_within(text.phrases, np.sort(other.phrases)))) for text, other in ((a, b), (b, a))]
    same_numbers = a.numbers == b.numbers
    share, words = min(_share(text, text.uncommon, shared) for text, shared in sides)
    least_words = _LEAST_UNCOMMON_WORDS if same_numbers else _LEAST_UNCOMMON_WORDS_IF_NUMBERS_DIFFER
    if share >= _LEAST_UNCOMMON_SHARED and words >= least_words:
        return share
    # In a log of few tasks every task's words are common, so only small edits tell a task's runs from other tasks.
    if same_numbers and any(_differs_by_edits(text, shared) for text, shared in sides):
        share, _ = min(_share(text, text.own, shared) for text, shared in sides)
        return share if share >= _LEAST_SHARED_AFTER_EDITS else 0
    return 0


def _share(text: _Text, counted: np.ndarray, shared: np.ndarray) -> tuple[float, float]:
    """The share and the number of `shared` words, among those that lie only in `counted` phrases."""
    weights = text.weights * ~_words_in(~counted)
    words, total = float(weights @ shared), float(weights.sum())
    return words / total if total else 0, words


def _differs_by_edits(text: _Text, shared: np.ndarray) -> bool:
    """Edits are short or scattered, whereas another task behind the same preamble differs in one long stretch."""
    gaps = np.bincount(np.cumsum(shared), text.weights * ~shared, minlength=1)
    is_scattered = np.count_nonzero(gaps) >= _FEWEST_SCATTERED_EDITS and gaps.max() <= _MOST_IN_ONE_PLACE * gaps.sum()
    return bool(gaps.max() <= _LONGEST_EDIT or is_scattered)


def _cohesive_clusters(texts: list[_Text], links: list[tuple[int, int, float]]) -> list[int]:
    """Linked texts are a cluster if they share one core. A chain of small steps has none, and is broken up."""
    clusters = list(range(len(texts)))
    for least in (0, *_STRICTER):
        links = [link for link in links if link[2] >= least]
        if not links:
            break
        first, second, _ = zip(*links, strict=True)
        graph = coo_array((np.ones(len(links)), (first, second)), shape=(len(texts), len(texts)))
        components = connected_components(graph, directed=False)[1]
        linked = defaultdict(list)
        for index in sorted({*first, *second}):
            linked[components[index]].append(index)
        settled = {key for key, members in linked.items() if _is_cohesive([texts[index] for index in members])}
        for key in settled:
            for index in linked[key]:
                clusters[index] = linked[key][0]
        links = [link for link in links if components[link[0]] not in settled]
    return clusters


def _is_cohesive(texts: list[_Text]) -> bool:
    if len(texts) == 2:
        return True
    core = _held_by(texts, len(texts) / 2)
    in_core = ((text, _words_in(_within(text.phrases, core))) for text in texts)
    shares = [
        max(_share(text, counted, shared)[0] for counted in (text.uncommon, text.own)) for text, shared in in_core
    ]
    return sum(shares) >= _LEAST_COHESION * len(texts)
