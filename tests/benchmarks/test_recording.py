import pytest

from benchmarks.recording import Step, longest_chain, replay

STEPS = [Step("wide", 1.0, 0.0, [2.0] * 8, []), Step("narrow", 0.5, 0.0, [4.0], [])]


@pytest.mark.parametrize(("workers", "seconds"), [(1, 21.5), (3, 11.5), (1000, 7.5)])
def test_a_step_waits_for_all_the_tasks_of_the_last(workers, seconds):
    assert replay(STEPS, workers) == seconds


def test_no_number_of_workers_is_faster_than_the_client_that_feeds_them():
    assert replay([Step("tiny", 0.0, 8.0, [0.25] * 16, [])], 1000) == 8.25


def test_the_longest_chain_takes_one_task_of_each_step():
    assert longest_chain([step.tasks for step in STEPS]) == 6 / 20
