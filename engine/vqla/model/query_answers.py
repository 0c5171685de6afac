"""Answers a query from a frame's detections, with the probability that the answer is right."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vqla.model.instruments import SCORE, Instrument, InstrumentList, RawAnswer
from vqla.model.metadata import NOT_VISIBLE
from vqla.model.queries import Query, Sighting, find, side_offsets

FAINTEST = 0.02  # a score that counts for nothing


class Listing(NamedTuple):
    """The listed instruments, and all rows of detections, with theirs among them."""

    instruments: Sequence[Instrument]
    rows: np.ndarray


class QueryAnswers:
    """For one frame. Each detection is taken to be real, and to have a name or an action, on its own."""

    def __init__(self, rule: InstrumentList, listing: Listing) -> None:
        boxes = [it.row[:4] for it in listing.instruments]
        faint = [Instrument(row) for row in listing.rows.tolist() if row[SCORE] > FAINTEST and row[:4] not in boxes]
        self._rule, self._all, self._listed = rule, [*listing.instruments, *faint], len(boxes)
        rule.name(self._all)
        self._names = [rule.name_probabilities(it) for it in self._all]
        self._real = [rule.calibrated(it.row[SCORE]) for it in self._all]
        self._sightings = [
            Sighting(it.name, it.row[:4], it.tip, rule.attribute(it, "state"), rule.attribute(it, "target"))
            for it in self._all
        ]

    def __call__(self, asked: Query) -> RawAnswer:
        answer, chosen, box = find(asked, self._sightings[: self._listed])
        is_about_one = bool(chosen) and not asked.of_all and asked.kind in ("location", "tip", "state", "target")
        fits = [self._fit(asked, index, by_place=not is_about_one) for index in range(len(self._all))]
        none_else = math.prod(1 - fit for index, fit in enumerate(fits) if index not in chosen)
        if asked.kind == "count":  # the Poisson binomial distribution
            counts = np.ones(1)
            for fit in fits:
                counts = np.convolve(counts, (1 - fit, fit))
            return RawAnswer(answer, float(counts[len(chosen)]), None)
        if asked.kind == "check" and chosen:
            return RawAnswer(answer, 1 - math.prod(1 - fit for fit in fits), box)
        if not chosen:
            unseen = math.prod(
                1 - real * names.get(asked.subject or "", 0)
                for real, names in zip(self._real, self._names, strict=True)
            )
            is_told_absent = answer == NOT_VISIBLE and asked.kind in ("check", "target") and asked.subject
            return RawAnswer(
                answer,
                unseen
                if is_told_absent
                else max(0, none_else - unseen)
                if asked.subject and answer != NOT_VISIBLE
                else none_else,
                None,
            )
        right = math.prod(fits[index] * self._told_rightly(asked, index, box) for index in chosen)
        is_exhaustive = asked.of_all or (
            asked.kind == "name" and any((asked.across, asked.down, asked.action, asked.target))
        )
        return RawAnswer(answer, right * (none_else if is_exhaustive else 1), box)

    def _fit(self, asked: Query, index: int, by_place: bool) -> float:
        """The probability that a detection is an instrument such as the query picks."""
        instrument, fit = self._all[index], self._real[index]
        fit *= self._names[index].get(asked.subject, 0) if asked.subject else 1
        for kind, wanted in (("state", asked.action), ("target", asked.target)):
            fit *= self._rule.attribute_probabilities(instrument, kind).get(wanted, 0) if wanted else 1
        return fit * math.prod(map(self._rule.on_that_side, side_offsets(asked, instrument.row) if by_place else ()))

    def _told_rightly(self, asked: Query, index: int, box: Sequence[float] | None) -> float:
        sighting = self._sightings[index]
        if asked.kind == "name":
            return self._names[index].get(sighting.name, 1 - max(self._names[index].values()))
        if asked.kind in ("location", "tip"):
            return self._rule.in_its_quadrant(box if box and asked.kind == "tip" else sighting.box)
        told = sighting.action if asked.kind == "state" else sighting.target
        return self._rule.attribute_probabilities(self._all[index], asked.kind).get(told or "", 0)
