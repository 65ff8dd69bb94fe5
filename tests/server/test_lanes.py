from threading import Event
from types import SimpleNamespace
from unittest.mock import patch

from lemmasql.server.workers import Lane


def test_jobs_that_arrive_during_a_round_queue_one_more_round():
    begun, may_end, groups = Event(), Event(), []

    def run(jobs):
        begun.set()
        may_end.wait()
        groups.append(len(jobs))

    lane = Lane("writes", run)
    with patch.object(lane.thread, "submit", wraps=lane.thread.submit) as queued, lane.thread:
        lane.submit(SimpleNamespace(apply=sum))
        begun.wait()
        for _ in range(50):
            lane.submit(SimpleNamespace(apply=sum))
        may_end.set()
    assert (groups, queued.call_count) == ([1, 50], 2)
