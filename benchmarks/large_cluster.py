"""A refit of 100 million vectors on 128 simulated workers, from recordings of smaller ones. It needs 36 GB of disk."""

import tempfile
from pathlib import Path

from benchmarks import recording
from benchmarks.harness import MEMORY_CAP, main
from benchmarks.scale import LARGE, Collection
from benchmarks.simulation import Recording, alone, extrapolated, light_cluster, simulate
from lsml_dask.compute.workspace import usable_cores

RECORDED_ITEMS = LARGE, 3 * LARGE
SIMULATED_ITEMS = 100_000_000
SIMULATED_WORKERS = 128


def recorded(count):
    """Index so many vectors with a worker for each core, and return the run and its recording."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "steps.json")
        flags = "--workers", usable_cores(), *MEMORY_CAP
        run = Collection(folder, count).index(*flags, program=recording.program(log))
        return run, Recording(count, recording.read(log))


def row(played, workers, how, seconds):
    return f"{played.items:,}", str(workers), how, f"{seconds:,.0f} s", f"{alone(played.steps) / seconds:.1f}×"


def simulated_row(played, workers, how):
    with light_cluster(workers) as client:
        return row(played, workers, how, sum(simulate(client, played.steps)))


def simulated(arguments):
    """Check the simulation against a run that it was recorded from, and then play a larger run on more workers."""
    cores = usable_cores()
    (first_run, smaller), (second_run, larger) = map(recorded, RECORDED_ITEMS)
    largest = Recording(SIMULATED_ITEMS, extrapolated(smaller, larger, SIMULATED_ITEMS))
    yield "Items", "Workers", "How", "Time", "Against one worker"
    yield row(smaller, cores, f"measured; largest process {first_run.peak}", first_run.working_seconds)
    yield simulated_row(smaller, cores, "simulated from that run")
    yield row(larger, cores, f"measured; largest process {second_run.peak}", second_run.working_seconds)
    yield row(largest, 1, "added up from the measured runs", alone(largest.steps))
    yield simulated_row(largest, SIMULATED_WORKERS, "simulated from the measured runs")


if __name__ == "__main__":
    main(__doc__, [simulated])
