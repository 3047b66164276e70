"""How jobs are bundled, on imagined workers."""

import heapq

import pytest

from lsml_dask.compute.bundles import Bundler, Done, allowance


def play(seconds, workers, result=b"."):
    """Return how long jobs of these times take, and the jobs that each task ran."""
    bundler = Bundler(len(seconds))
    running = []
    tasks = []
    free = [0.0] * workers
    now = 0.0
    while True:
        for bundle in bundler.deal(workers, len(running), len(running), turn=-1):
            stop = bundle.first + 1
            while stop < bundle.stop and sum(seconds[bundle.first : stop]) <= allowance(bundle.expected):
                stop += 1
            done = Done([result] * (stop - bundle.first), sum(seconds[bundle.first : stop]))
            end = max(heapq.heappop(free), now) + done.seconds
            heapq.heappush(free, end)
            heapq.heappush(running, (end, bundle, done))
            tasks.append(range(bundle.first, stop))
        if not running:
            assert sorted(job for task in tasks for job in task) == list(range(len(seconds)))
            return now, tasks
        now, bundle, done = heapq.heappop(running)
        bundler.record(bundle, done)


@pytest.mark.parametrize("workers", [2, 16, 128])
def test_tasks_grow_with_the_workers_and_hardly_with_the_jobs(workers):
    few, many = (len(play([8 / jobs] * jobs * workers, workers)[1]) for jobs in (100, 1000))
    assert many < 1.5 * few < 20 * workers


@pytest.mark.parametrize("seconds", [[0.3] * 3000, [0.001] * 2000 + [2.0] * 400, [2.0] * 400 + [0.001] * 2000])
def test_workers_end_together_even_if_the_first_jobs_mislead(seconds):
    assert play(seconds, 16)[0] < 1.1 * sum(seconds) / 16


def test_a_short_step_is_dealt_once_and_loses_no_time_if_its_jobs_are_slow():
    assert len(play([0.01] * 700, 128)[1]) <= 128
    assert play([30.0] * 700, 128)[0] == 6 * 30


def test_a_long_step_has_short_tasks_and_large_results_come_singly():
    assert max(map(len, play([0.5] * 2000, 2)[1])) == 16
    assert max(map(len, play([0.001] * 50, 2, result=bytes(1 << 20))[1])) == 1


def test_no_more_is_dealt_while_results_wait_but_for_the_job_that_they_wait_for():
    assert not list(Bundler(100).deal(threads=2, running=0, outstanding=16, turn=50))
    assert [bundle.first for bundle in Bundler(100).deal(threads=2, running=0, outstanding=16, turn=0)] == [0]
