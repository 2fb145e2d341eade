"""Keeps the graph told of the present predicates of every pair that can matter."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from stitch_core.base.arrays import distinct, grown, joined, whole
from stitch_core.base.parallel import in_blocks
from stitch_core.base.types import Array
from stitch_core.errors import StitchError
from stitch_core.features.group import GROUP_FEATURES
from stitch_core.features.tokens import KIND_SHIFT, Kind
from stitch_core.match.block import Blocker
from stitch_core.match.layer import Moves
from stitch_core.match.neighbours import Neighbours
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.match.score import MEASURED, Scorer, kinds_used, predicates_that_matter
from stitch_core.match.stack import Stack
from stitch_core.messages import Adopt, Erasure, GraphModel, Message, Profiles, Rescored, Scores, Sightings
from stitch_core.model.forest import predict, prepare
from stitch_core.model.model import Model, decode_model
from stitch_core.model.rules import PREDICATES, with_functions
from stitch_core.state.pairs import Pairs
from stitch_core.state.table import Table
from stitch_core.window.ordering import in_order_of_window


def check_partitions(model: Model, partitions: int) -> None:
    if model.layers and partitions > 1:
        raise StitchError(
            f"this model has layers, which need all pairs in one place, and there are {partitions} match "
            "partitions. Use one, or a model from `stitch train --fast`."
        )


class MatchStage:
    """Every partition holds all profiles, and scores its own share of the pairs.

    A score therefore never meets a crowd that lags behind its profiles, which would make a carrier's address look
    like a home's for a moment.
    """

    def __init__(
        self,
        model: Model,
        partition: int = 0,
        partitions: int = 1,
        functions: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        """`model` is in force until it adopts one, which is stored with the rest. That one may need `functions`."""
        self._functions = functions or {own.name: own.function for own in model.rules.user_predicates if own.function}
        self._partition, self._partitions = partition, partitions
        # One row, whose text is the model. `kinds` has a bit for each kind of token that was read before logins-only.
        self._adopted = Table([("generation", "i8"), ("kinds", "i8")], text=True)
        self._first_day = 0  # of the window of the last profiles
        self._assemble(model, {})

    def _assemble(self, model: Model, stored: dict[str, Table]) -> None:
        """Build all that depends on the model, around the tables that there already are."""
        check_partitions(model, self._partitions)
        self._model, self._kinds = model, kinds_used(model)
        if len(self._adopted) and model.rules.is_logins_only:
            self._kinds |= {kind for kind in Kind if int(self._adopted.rows["kinds"][0]) >> kind & 1}
        self._profile_index = profile_index = ProfileIndex(self._kinds, totals_everyone=model.format == 1)
        profile_index.profiles = profiles = stored.get("profiles", profile_index.profiles)
        profile_index.peaks = stored.get("peaks", profile_index.peaks)
        profile_index.embeddings.table = stored.get("embeddings", profile_index.embeddings.table)
        self._neighbours, self._scorer = Neighbours(self._profile_index, model.neighbours), Scorer(model)
        self._blocker = Blocker(self._profile_index, model.caps, model.reach, self._neighbours)
        self._stack = Stack(self._profile_index, layered=bool(model.layers))
        self._layers = [(self._stack.add(layer.cut), prepare(layer.forest, GROUP_FEATURES)) for layer in model.layers]
        self._measured: Array = np.zeros(0, MEASURED)  # by the slot of a scored pair, plus 1
        self._told = Pairs([("predicates", "u2", (len(PREDICATES),))], profiles, profiles)
        for name, pairs in (("scores", self._stack.base.pairs), ("pairs", self._told)):
            pairs.table = stored.get(name, pairs.table)

    @property
    def tables(self) -> dict[str, Table]:
        return {
            "profiles": self._profile_index.profiles,
            "peaks": self._profile_index.peaks,
            "embeddings": self._profile_index.embeddings.table,
            "scores": self._stack.base.pairs.table,
            "pairs": self._told.table,
            "model": self._adopted,
        }

    def restore(self) -> None:
        if len(self._adopted):
            self._assemble(self._stored_model(), self.tables)
        self._profile_index.restore()
        self._stack.base.pairs.restore()
        self._told.restore()
        slots = self._profile_index.profiles.slots()
        self._neighbours.follow(slots)
        self._climb(Moves(slots, slots[:0]))

    def step(self, messages: list[Message]) -> list[Message]:
        outputs: list[Message] = []
        by_expiry = False
        for message in in_order_of_window(messages):
            if isinstance(message, Sightings):
                # The graph must keep a score before it hears the refusal that drops what was kept.
                if by_expiry:
                    outputs += self._rescore(by_expiry=True)
                    by_expiry = False
                outputs.append(replace(message, source=self._partition))
            elif isinstance(message, Profiles):
                # What expiry does to a score is told apart from what clicks do, so the graph can leave it out.
                if message.by_expiry != by_expiry:
                    outputs += self._rescore(by_expiry=by_expiry)
                    by_expiry = message.by_expiry
                self._first_day = message.first_day
                self._profile_index.put(message.visitors, message.traits, message.tokens, by_expiry=by_expiry)
                self._profile_index.embeddings.put(message.visitors, message.embeddings)
            elif isinstance(message, Erasure):
                # Its pairs are withdrawn now, so that a visitor who returns in this step has them told anew.
                outputs += [message, *self._rescore(by_expiry=by_expiry)]
            elif isinstance(message, Adopt):
                outputs += [*self._rescore(by_expiry=by_expiry), *self._adopt(message.model)]
        return outputs + self._rescore(by_expiry=by_expiry)

    def _stored_model(self) -> Model:
        model = decode_model(self._adopted.texts[0].encode(), "the model in force")
        return structs.replace(model, rules=with_functions(model.rules, self._functions))

    def _adopt(self, text: str) -> list[Message]:
        slot, _ = self._adopted.claim(np.array([0]))
        if self._adopted.texts[0] == text:
            return []
        self._adopted.texts[0] = text
        self._adopted.rows["generation"][0] += 1
        self._adopted.touch(slot)
        model, peaks = self._stored_model(), self._profile_index.peaks
        if model.rules.is_logins_only:
            # The crowds go on being counted under logins-only, so that the next model finds their peaks.
            self._adopted.rows["kinds"][0] = sum(1 << kind for kind in self._kinds)
        for table in (self._stack.base.pairs.table, self._told.table):
            table.remove(table.slots())
        self._assemble(model, self.tables)
        # Only an indexed token is seen to lose its last visitor, which is what removes its peak.
        peaks.remove(peaks.slots()[~np.isin(peaks.keys[peaks.slots()] >> KIND_SHIFT, list(self._kinds))])
        self._profile_index.restore()
        scores = self._scores(self._profile_index.profiles.slots(), by_expiry=False)
        return [Rescored(int(self._adopted.rows["generation"][0]), GraphModel.of(model), scores)]

    def _rescore(self, *, by_expiry: bool) -> list[Message]:
        if not len(stale := self._profile_index.refresh()):
            return []
        return [self._scores(stale, by_expiry=by_expiry)]

    def _scores(self, stale: Array, *, by_expiry: bool) -> Scores:
        stale = self._neighbours.follow(stale)
        first, second, measured = self._score(stale)
        moves, base = self._stack.rescore(stale, first, second, measured["score"]), self._stack.base.pairs
        self._measured = grown(self._measured, base.table.span + 1)
        whole(self._measured)[base.between(first, second) + 1] = whole(measured)
        nodes = self._climb(moves)
        visitors = distinct(np.append(self._stack.visitors(nodes).items, stale))
        first, second, scores = self._stack.pairs(nodes, hopeless_too=self._scorer.overruled)
        known = self._measured.take(base.between(first, second) + 1)
        pairs = predicates_that_matter(self._model, self._profile_index, first, second, scores, known)
        said = self._tell(visitors, *pairs)
        self._profile_index.profiles.remove(moves.removed)
        first, second, predicates = (said[column].copy() for column in ("first", "second", "predicates"))
        return Scores(first, second, predicates, by_expiry, self._partition, self._profile_index.days, self._first_day)

    def _score(self, stale: Array) -> tuple[Array, Array, Array]:
        """This partition's candidates among the pairs of the stale profiles, with rows of MEASURED."""
        keys = self._profile_index.profiles.keys
        found = [(stale[:0], stale[:0], np.zeros(0, MEASURED))]
        for a, b in self._blocker.candidates(stale):
            if self._partitions > 1:
                own = (keys[a] ^ keys[b]) % self._partitions == self._partition
                a, b = a[own], b[own]
            rows = in_blocks(partial(self._scorer.hopeful_scores, self._profile_index, self._stack.least_score), a, b)
            hopeful = np.flatnonzero(rows["score"] >= 0)
            found.append((a[hopeful], b[hopeful], rows.take(hopeful)))
        first, second, rows = map(joined, zip(*found, strict=True))
        return first, second, rows

    def _climb(self, moves: Moves) -> Array:
        """Carry moves of visitors up through the layers. Gives the nodes at the top whose pairs may have moved."""
        for layer, trees in self._layers:
            moves = layer.follow(moves, partial(predict, trees))
        return moves.changed

    def _tell(self, visitors: Array, first: Array, second: Array, predicates: Array) -> Array:
        """Take these as all the visitors' pairs that matter, and give the rows that the graph must hear."""
        table, before = self._told.table, self._told.around(visitors)
        slots = self._told.join(first, second)
        changed = (table.rows["predicates"][slots] != predicates).any(axis=1)
        table.rows["predicates"][slots] = predicates
        table.touch(slots[changed])
        gone = before[~np.isin(before, slots, kind="table")]
        table.rows["predicates"][gone] = 0
        said = table.rows.take(np.concatenate([slots[changed], gone]))
        self._told.remove(gone)
        return said
