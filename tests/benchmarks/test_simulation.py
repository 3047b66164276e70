from benchmarks.simulation import Step, alone, simulate


def step_of(jobs, seconds, before=0.0):
    return Step("step", before, seconds=[seconds] * jobs, result_bytes=[10] * jobs)


def test_a_wide_step_grows_in_jobs_and_a_narrow_one_in_time():
    wide, narrow = (step_of(jobs, 2.0, before=1.0).scaled(2.5) for jobs in (8, 1))
    assert wide.seconds == [2.0] * 20
    assert narrow.seconds == [5.0]
    assert alone([wide, narrow]) == 2.5 * (17 + 3)


def test_a_simulated_step_takes_the_clients_time_and_at_least_its_workers_share(client):
    assert simulate(client, [step_of(10, 0.01, before=100)])[0] >= 100.05
