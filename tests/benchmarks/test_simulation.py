from benchmarks.simulation import Recording, Step, alone, extrapolated, simulate


def step_of(name, jobs, seconds, before=0.0):
    return Step(name, before, seconds=[seconds] * jobs, result_bytes=[10] * jobs)


def test_a_wide_step_grows_in_jobs_and_what_is_serial_grows_as_it_did():
    smaller = Recording(10, [step_of("wide", 4, 2.0, before=1.0), step_of("narrow", 1, 1.0), step_of("fixed", 1, 3.0)])
    larger = Recording(20, [step_of("wide", 8, 2.0, before=2.0), step_of("narrow", 1, 2.0), step_of("fixed", 1, 3.0)])
    steps = extrapolated(smaller, larger, 50)
    assert [step.seconds for step in steps] == [[2.0] * 20, [5.0], [3.0]]
    assert alone(steps) == 5 + 40 + 5 + 3


def test_a_simulated_step_takes_the_clients_time_and_at_least_its_workers_share(client):
    assert simulate(client, [step_of("step", 10, 0.01, before=100)])[0] >= 100.05
