"""Changes the model and the threshold under which the graph reads its pairs."""

from stitch_core.graph.evidence import PairEvidence
from stitch_core.graph.feed import EventReason
from stitch_core.graph.revisions import NewScores, Revision, Revisions
from stitch_core.graph.rollout import Rollout
from stitch_core.graph.site_clock import SiteClock
from stitch_core.messages import GraphModel, Receipt, Rescored, TakeBack


class ModelSwitch:
    """Keeps `PairEvidence` on the model that `Rollout` has in force, at the threshold for the site's age.

    A switch to logins-only is a pause: the pairs stay as they are, and the model that scored them is remembered. If
    the same model comes back, it resumes with those pairs. Any other model replaces their scores with its own.
    Each such change is a `Revision`, which reaches the pairs over the next steps.
    """

    def __init__(
        self, rollout: Rollout, evidence: PairEvidence, revisions: Revisions, clock: SiteClock, window_days: int
    ) -> None:
        self._rollout, self._evidence, self._revisions = rollout, evidence, revisions
        self._clock, self._window_days = clock, window_days

    def restore(self) -> None:
        self._rollout.restore()
        self._revisions.restore()
        self._evidence.awaits_model = self._rollout.is_under_way
        self._evidence.use_model(self._rollout.graph_model, self._clock.age_days)

    def follow_age(self, source: int, days: float) -> bool:
        """Take a match partition's age. Returns whether that moved the threshold."""
        self._clock.record_age(source, days)
        evidence, days = self._evidence, self._clock.age_days
        moved = evidence.graph_model.model.at_age(days).cut.threshold != evidence.model.cut.threshold
        if moved:
            self._revisions.begin(Revision(evidence.graph_model, days))
        evidence.use_model(evidence.graph_model, days)
        return moved

    def take_back(self, command: TakeBack) -> list[Receipt]:
        """Returns the receipt only if the command is refused. Otherwise it comes when all pairs have been revised."""
        evidence = self._evidence
        if command.model == evidence.graph_model.fingerprint:
            refusal = (
                f"model {command.model} is in force. First put another in force, or logins-only: `stitch rollout`."
            )
            return [Receipt(command.id, refusal)]
        revision = Revision(evidence.graph_model, evidence.days, take_back=command, reason=EventReason.OPERATOR)
        self._revisions.begin(revision)
        return []

    def receive(self, rescored: Rescored) -> bool:
        """Take a match partition's word on a new model. Returns whether that model is now in force."""
        self._evidence.awaits_model = not self._rollout.announce(rescored, self._clock.day)
        if self._evidence.awaits_model:
            return False
        if rescored.days:
            self._clock.record_age(rescored.source, rescored.days)
        self._rollout.finish(rescored)
        model, days = rescored.graph_model, self._clock.age_days
        if model.model.rules.is_logins_only:
            self._revisions.begin(Revision(model, days, pauses=self._pause(), reason=EventReason.MODEL))
        else:
            new_scores = self._end_pause(rescored.generation)
            self._revisions.begin(Revision(model, days, new_scores=new_scores, reason=EventReason.MODEL))
        return True

    def _pause(self) -> GraphModel | None:
        """Remember the model that is being replaced, and return it, unless it made no guesses either."""
        if not self._evidence.model.rules.evidence:
            return None
        self._rollout.pause(self._evidence.graph_model)
        return self._evidence.graph_model

    def _end_pause(self, generation: int) -> NewScores:
        day, rollout = self._clock.day, self._rollout
        paused_model, moved_day = rollout.resume() or (None, rollout.moved_day if rollout.skips_moves else day)
        # If days left the window during a pause, a resharding or a rollout that was overtaken, older pairs may have
        # lost clicks unannounced.
        aged_before_day = day - self._window_days if moved_day < day else 0
        return NewScores(generation, paused_model or self._evidence.graph_model, aged_before_day, bool(paused_model))
