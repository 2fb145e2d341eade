import pytest

from streams.worker.backlog import Backlog
from streams.worker.portion import Portion


@pytest.mark.parametrize(
    ("owed", "pause_s", "has_more", "lasts"),
    [(100, 2, False, False), (10**6, 2, False, True), (10**6, 61, False, False), (100, 600, True, True)],
)
def test_a_pause_ends_a_backlog_only_if_it_is_long_for_the_work_that_is_owed(owed, pause_s, has_more, lasts):
    backlog = Backlog()
    backlog.read_clicks(age_s=3600, owed_work=owed, now_s=0)
    backlog.end_reading(pause_s, has_more=has_more)
    assert backlog.is_far_behind == lasts


def test_a_fresh_click_ends_a_backlog_at_once():
    backlog = Backlog()
    backlog.read_clicks(age_s=3600, owed_work=10**6, now_s=0)
    backlog.read_clicks(age_s=0.1, owed_work=10**6, now_s=1)
    backlog.end_reading(1, has_more=True)
    assert not backlog.is_far_behind and not backlog.is_behind


def test_steps_take_less_input_while_they_are_slow_and_all_again_afterwards():
    portion = Portion(8000)

    def settled(bytes_a_second):
        for _ in range(20):
            portion.follow(portion.bytes / bytes_a_second)
        return portion.bytes

    assert [settled(speed) for speed in (10**6, 1500, 1, 10**6)] == [8000, pytest.approx(2250, abs=2), 1000, 8000]


def test_a_task_is_live_for_a_few_seconds_after_a_fresh_click_and_never_on_a_backlog():
    backlog = Backlog()
    assert not backlog.is_live(0)
    backlog.read_clicks(age_s=3, owed_work=0, now_s=100)
    assert backlog.is_live(101) and not backlog.is_live(110)
    backlog.read_clicks(age_s=3600, owed_work=0, now_s=101)
    assert not backlog.is_live(101)
