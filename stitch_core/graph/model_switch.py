"""Changes the model and the threshold under which the graph reads its pairs."""

from stitch_core.graph.evidence import PairEvidence
from stitch_core.graph.rollout import Rollout
from stitch_core.graph.site_clock import SiteClock
from stitch_core.messages import Rescored
from stitch_core.state.table import Patch


class ModelSwitch:
    """Keeps `PairEvidence` on the model that `Rollout` has in force, at the threshold for the site's age.

    A switch to logins-only is a pause: the pairs stay as they are, and the model that scored them is remembered. If
    the same model comes back, it resumes with those pairs. Any other model replaces their scores with its own.
    """

    def __init__(self, rollout: Rollout, evidence: PairEvidence, clock: SiteClock, window_days: int) -> None:
        self._rollout, self._evidence, self._clock, self._window_days = rollout, evidence, clock, window_days

    def restore(self) -> None:
        self._rollout.restore()
        self._evidence.use_model(self._rollout.graph_model, self._clock.age_days)

    def follow_age(self, source: int, days: float) -> bool:
        """Take a match partition's age. Returns whether that moved the threshold."""
        self._clock.record_age(source, days)
        threshold = self._evidence.model.cut.threshold
        self._evidence.use_model(self._evidence.graph_model, self._clock.age_days)
        return self._evidence.model.cut.threshold != threshold

    def receive(self, rescored: Rescored) -> bool:
        """Take a match partition's word on a new model. Returns whether that model is now in force."""
        if not self._rollout.announce(rescored):
            return False
        if rescored.days:
            self.follow_age(rescored.source, rescored.days)
        scores = self._rollout.finish(rescored)
        if rescored.graph_model.model.rules.is_logins_only:
            self._pause()
        else:
            self._adopt(scores)
        return True

    def _pause(self) -> None:
        evidence = self._evidence
        if evidence.model.rules.evidence:
            self._rollout.pause(evidence.graph_model, self._clock.day)
            evidence.pause()
        evidence.use_model(self._rollout.graph_model, self._clock.age_days)

    def _adopt(self, scores: Patch) -> None:
        evidence, new_model, day = self._evidence, self._rollout.graph_model, self._clock.day
        paused_model, paused_day = self._rollout.resume() or (None, day)
        # If days left the window during a pause or a resharding, these pairs may have lost clicks unannounced.
        missed = self._rollout.missed_days
        aged = evidence.first_seen_before(day - self._window_days + missed if paused_day < day or missed else 0)
        evidence.use_model(paused_model or evidence.graph_model, self._clock.age_days)
        if evidence.graph_model == new_model:
            evidence.resume(scores, aged)
        else:
            evidence.adopt(new_model, scores, aged)
