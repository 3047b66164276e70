"""Print how long a refit of 100 million vectors takes on 128 simulated workers, from recordings of smaller ones."""

from benchmarks.harness import publish
from benchmarks.scale import refit, sizes
from benchmarks.simulation import alone, extrapolated, light_cluster, simulate
from lsml_dask.compute.workspace import usable_cores

SIMULATED_ITEMS = 100_000_000
SIMULATED_WORKERS = 128


def simulated():
    """Check the simulation against a run that it was recorded from, and then play a larger run on more workers."""
    cores = usable_cores()
    smaller, larger = (refit(count, 60, cores) for count in sizes())
    items, steps = smaller.recording
    largest = extrapolated(smaller.recording, larger.recording, SIMULATED_ITEMS)

    def row(items, workers, how, seconds, played):
        return f"{items:,}", str(workers), how, f"{seconds:,.0f} s", f"{alone(played) / seconds:.1f}×"

    yield "Items", "Workers", "How", "Time", "Against one worker"
    yield row(items, cores, "measured", smaller.run.working_seconds, steps)
    with light_cluster(cores) as client:
        yield row(items, cores, "simulated from that run", sum(simulate(client, steps)), steps)
    yield row(SIMULATED_ITEMS, 1, "added up, from runs on {:,} and {:,}".format(*sizes()), alone(largest), largest)
    with light_cluster(SIMULATED_WORKERS) as client:
        seconds = sum(simulate(client, largest))
    yield row(SIMULATED_ITEMS, SIMULATED_WORKERS, "simulated from those runs", seconds, largest)


if __name__ == "__main__":
    publish("simulated", simulated(), "", dry_run=True)
