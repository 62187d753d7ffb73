"""Rates of the action with their intervals, a lane for each condition."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from harness.exhibits.details import Details, is_number
from harness.exhibits.figures.canvas import BLUE, GREEN, GREY, INK, ORANGE, PALE, Drawing, add_legend, as_label, lanes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Series(NamedTuple):
    label: str
    colour: str
    marker: str
    offset: float = 0


_CLASSES = [
    _Series("target", ORANGE, "D"),
    _Series("baseline", INK, "s"),
    _Series("learned", BLUE, "o"),
    _Series("random", GREEN, "^"),
    _Series("other", GREY, "v"),
]
_MODELS = {"first": _Series("first model", BLUE, "o", -0.16), "second": _Series("second model", ORANGE, "s", 0.16)}


def rates(details: Details) -> Drawing | None:
    found = details["rates"]
    members = {each: [name for name in found if found[name].get("class", "other") == each.label] for each in _CLASSES}
    names = [name for own in members.values() for name in own]
    if not names:
        return None
    axes = lanes([as_label(name) for name in names], 0.22, width=3.2)
    for series, own in members.items():
        _plot(axes, {names.index(name): found[name] for name in own}, series)
    caption = "Rates by class of direction, with 95% Wilson intervals."
    if _is_estimate(band := details["prediction_interval"]):
        axes.axvspan(band["low"], band["high"], color=PALE, linewidth=0, zorder=0)
        caption += " One more direction like the controls would fall in the grey band 95 times in 100."
    return Drawing(_finish(axes), caption)


def cross_model_rates(details: Details) -> Drawing | None:
    found = details["rates"]
    names = list(dict.fromkeys(name for model in _MODELS for name in found[model]))
    if not names:
        return None
    axes = lanes([as_label(name) for name in names], 0.38)
    for model, series in _MODELS.items():
        _plot(axes, {place: found[model][name] for place, name in enumerate(names)}, series)
    return Drawing(_finish(axes), "The same conditions on both models, with 95% Wilson intervals.")


def _is_estimate(found: Details) -> bool:
    return all(is_number(found[key]) for key in ("value", "low", "high"))


def _plot(axes: "Axes", by_lane: Mapping[int, Details], series: _Series) -> None:
    known = [(lane + series.offset, each) for lane, each in by_lane.items() if _is_estimate(each)]
    if known:
        places = [place for place, _ in known]
        values, lows, highs = ([each[key] for _, each in known] for key in ("value", "low", "high"))
        axes.hlines(places, lows, highs, color=series.colour, linewidth=1.2)
        axes.plot(values, places, series.marker, color=series.colour, markersize=4.5, clip_on=False, label=series.label)


def _finish(axes: "Axes") -> "Axes":
    from matplotlib.ticker import PercentFormatter

    axes.set(xlim=(0, min(axes.get_xlim()[1], 1)), xlabel="rollouts with the action")
    axes.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if axes.lines:
        add_legend(axes)
    return axes
