"""The match stage, which sends the graph the present predicates of every pair that can matter."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from stitch_core.base.arrays import distinct, grown, joined, whole
from stitch_core.base.parallel import in_blocks
from stitch_core.base.types import Predicates, Rows, Slots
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
    """Takes `Profiles`, and gives `Scores` for the pairs whose predicates changed.

    A step stores the new profiles, and then:

    1. `ProfileIndex` recounts the crowds, and names the *stale* profiles, whose features may have changed.
    2. `Blocker` proposes the pairs of those profiles, and `Scorer` gives each a first score.
    3. `Stack` stores the scores, and the model's layers, if any, revise them.
    4. The pairs that reach the truth floor are compared with what was last sent, and only the differences go out. A
       pair that no longer matters goes out once more, with all its predicates 0.

    What holds after every step:

    - The table "pairs" has exactly the predicates that were last sent for each pair that still matters.
    - No `Scores` message mixes changes from expiry with changes from clicks, so the graph can ignore the former.
    - Every partition holds all profiles, and scores its own share of the pairs. So a score never reads a crowd that
      lags behind the profiles, which would make a carrier's address look like a home's for a moment.
    """

    def __init__(
        self,
        model: Model,
        partition: int = 0,
        partitions: int = 1,
        functions: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        """`model` is in force until an `Adopt` message brings another, which is then stored with the state.

        `functions` are the user's predicates by name, which an adopted model may need.
        """
        self._functions = functions or {
            predicate.name: predicate.function for predicate in model.rules.user_predicates if predicate.function
        }
        self._partition, self._partitions = partition, partitions
        # At most one row, whose text is the adopted model. While that is logins-only, `kinds` has a bit for each kind
        # of token that the model before it read.
        self._adopted = Table([("generation", "i8"), ("kinds", "i8")], text=True)
        self._first_day = 0  # of the window of the last profiles
        self._assemble(model, {})

    def _assemble(self, model: Model, stored: dict[str, Table]) -> None:
        """Build everything that depends on the model, reusing the tables in `stored`."""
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
        # A cache, by the slot of a scored pair plus 1. So a pair that is ABSENT reads row 0, which is never measured.
        self._measured: Rows = np.zeros(0, MEASURED)
        self._sent = Pairs([("predicates", "u2", (len(PREDICATES),))], profiles, profiles)
        for name, pairs in (("scores", self._stack.base.pairs), ("pairs", self._sent)):
            pairs.table = stored.get(name, pairs.table)

    @property
    def tables(self) -> dict[str, Table]:
        return {
            "profiles": self._profile_index.profiles,
            "peaks": self._profile_index.peaks,
            "embeddings": self._profile_index.embeddings.table,
            "scores": self._stack.base.pairs.table,
            "pairs": self._sent.table,
            "model": self._adopted,
        }

    def restore(self) -> None:
        if len(self._adopted):
            self._assemble(self._stored_model(), self.tables)
        self._profile_index.restore()
        self._stack.base.pairs.restore()
        self._sent.restore()
        slots = self._profile_index.profiles.slots()
        self._neighbours.follow(slots)
        self._update_layers(Moves(slots, slots[:0]))

    def step(self, messages: list[Message]) -> list[Message]:
        outputs: list[Message] = []
        by_expiry = False
        for message in in_order_of_window(messages):
            if isinstance(message, Sightings):
                # Changes from expiry go first. They make the graph keep old scores, and a refusal of consent among
                # the sightings must come after that, to drop what was kept.
                if by_expiry:
                    outputs += self._rescore(by_expiry=True)
                    by_expiry = False
                outputs.append(replace(message, source=self._partition))
            elif isinstance(message, Profiles):
                # Changes from expiry and from clicks are scored and sent separately.
                if message.by_expiry != by_expiry:
                    outputs += self._rescore(by_expiry=by_expiry)
                    by_expiry = message.by_expiry
                self._first_day = message.first_day
                self._profile_index.put(message.visitors, message.traits, message.tokens, by_expiry=by_expiry)
                self._profile_index.embeddings.put(message.visitors, message.embeddings)
            elif isinstance(message, Erasure):
                # Withdraw the erased visitor's pairs now, so that they are sent again if it returns within this step.
                outputs += [message, *self._rescore(by_expiry=by_expiry)]
            elif isinstance(message, Adopt):
                outputs += [*self._rescore(by_expiry=by_expiry), *self._adopt(message.model)]
        return outputs + self._rescore(by_expiry=by_expiry)

    def _stored_model(self) -> Model:
        model = decode_model(self._adopted.texts[0].encode(), "the model in force")
        return structs.replace(model, rules=with_functions(model.rules, self._functions))

    def _adopt(self, text: str) -> list[Message]:
        """Switch to the model in `text` and score all pairs again, unless that model is already adopted."""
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
        for table in (self._stack.base.pairs.table, self._sent.table):
            table.remove(table.slots())
        self._assemble(model, self.tables)
        # A peak is removed when its token loses its last visitor. That is noticed only for indexed kinds, so the peaks
        # of all other kinds must go now.
        peaks.remove(peaks.slots()[~np.isin(peaks.keys[peaks.slots()] >> KIND_SHIFT, list(self._kinds))])
        self._profile_index.restore()
        scores = self._update_scores(self._profile_index.profiles.slots(), by_expiry=False)
        return [Rescored(int(self._adopted.rows["generation"][0]), GraphModel.of(model), scores)]

    def _rescore(self, *, by_expiry: bool) -> list[Message]:
        if not len(stale := self._profile_index.refresh()):
            return []
        return [self._update_scores(stale, by_expiry=by_expiry)]

    def _update_scores(self, stale: Slots, *, by_expiry: bool) -> Scores:
        """Steps 2 to 4, for the `stale` profiles."""
        stale = self._neighbours.follow(stale)
        first, second, measured = self._score_candidates(stale)
        moves, slots = self._stack.rescore(stale, first, second, measured["score"])
        base = self._stack.base.pairs
        self._measured = grown(self._measured, base.table.span + 1)
        whole(self._measured)[slots + 1] = whole(measured)
        nodes = self._update_layers(moves)
        visitors = distinct(np.append(self._stack.visitors(nodes).items, stale))
        first, second, scores = self._stack.pairs(nodes, hopeless_too=self._scorer.overruled)
        known = self._measured.take(base.between(first, second) + 1)
        pairs = predicates_that_matter(self._model, self._profile_index, first, second, scores, known)
        updates = self._record_sent(visitors, *pairs)
        self._profile_index.profiles.remove(moves.removed)
        first_keys, second_keys, predicates = (updates[column].copy() for column in ("first", "second", "predicates"))
        days = self._profile_index.days
        return Scores(first_keys, second_keys, predicates, by_expiry, self._partition, days, self._first_day)

    def _score_candidates(self, stale: Slots) -> tuple[Slots, Slots, Rows]:
        """Score this partition's share of the candidate pairs of the `stale` profiles.

        Returns the two sides of the pairs that are worth keeping, and a MEASURED row for each.
        """
        keys = self._profile_index.profiles.keys
        found = [(stale[:0], stale[:0], np.zeros(0, MEASURED))]
        for a, b in self._blocker.candidates(stale):
            if self._partitions > 1:
                in_partition = (keys[a] ^ keys[b]) % self._partitions == self._partition
                a, b = a[in_partition], b[in_partition]
            rows = in_blocks(partial(self._scorer.hopeful_scores, self._profile_index, self._stack.least_score), a, b)
            hopeful = np.flatnonzero(rows["score"] >= 0)
            found.append((a[hopeful], b[hopeful], rows.take(hopeful)))
        first, second, rows = map(joined, zip(*found, strict=True))
        return first, second, rows

    def _update_layers(self, moves: Moves) -> Slots:
        """Pass changes of visitors up through the layers. Returns the top nodes whose pairs may have changed."""
        for layer, trees in self._layers:
            moves = layer.follow(moves, partial(predict, trees))
        return moves.changed

    def _record_sent(self, visitors: Slots, first: Slots, second: Slots, predicates: Predicates) -> Rows:
        """Record these as all the pairs of `visitors` that matter.

        Returns the rows to send: the pairs that are new or changed, and those that are gone, with their predicates 0.
        """
        table, before = self._sent.table, self._sent.around(visitors)
        slots = self._sent.join(first, second)
        changed = (table.rows["predicates"][slots] != predicates).any(axis=1)
        table.rows["predicates"][slots] = predicates
        table.touch(slots[changed])
        gone = before[~np.isin(before, slots, kind="table")]
        table.rows["predicates"][gone] = 0
        updates = table.rows.take(np.concatenate([slots[changed], gone]))
        self._sent.remove(gone)
        return updates
