"""Match joins the small messages of a step, and nothing else changes."""

import pytest

from stitch_core.graph import GraphStage
from stitch_core.match import MatchStage
from stitch_core.messages import Sightings
from stitch_core.settings import Settings
from stitch_core.window.clock import census
from tests.support.clicks import HOME, TODAY, click, decoded, passers
from tests.support.feed import groups_of, table_of
from tests.support.models import ip_model
from tests.support.stages import Running, for_match, fully, profile_stage


def in_one_step(*records):
    """Profile takes the records one by one, and match all at once. Returns its count of sightings, and the groups."""
    model, settings = ip_model(), Settings()
    profile, graph = profile_stage(model, settings), GraphStage(model, settings, "test")
    match = Running(lambda: MatchStage(model, settings))
    batches = [decoded(batch) for batch in (passers(0), *([record] for record in records))]
    first, *rest = (for_match(profile.step([census(clicks, TODAY), clicks])) for clicks in batches)
    graph.step(fully(match, first))
    graph.step(sent := fully(match, [message for messages in rest for message in messages]))
    return sum(isinstance(it, Sightings) for it in sent), sorted(map(sorted, groups_of(table_of(graph.rows()))))


def test_logins_identifiers_and_refusals_of_many_messages_reach_the_graph_in_one():
    logins = [click(visitor, user_id="ann") for visitor in "ba"]
    guests = [click(visitor, ids={"email": "e1"}) for visitor in "cd"]
    refusing = [click("e", ip=HOME), click("f", ip=HOME), click("f", minute=700, consent=False)]
    assert in_one_step(*logins, *guests, *refusing, click("a", minute=700)) == (1, [["a", "b"], ["c", "d"]])


@pytest.mark.parametrize("later", [[{"consent": False}, {"consent": True}], [{"user_agent": "Googlebot/2.1"}]])
def test_an_identifier_is_not_joined_with_the_news_that_takes_it_away(later):
    guests = [click(visitor, ids={"email": "e1"}) for visitor in "ab"]
    assert in_one_step(*guests, *(click("b", minute=700 + at, **fields) for at, fields in enumerate(later))) == (2, [])
