"""Tasks on threads."""

import signal
import threading
import time

import pytest

from lsml_dask.compute.workspace import Threads
from lsml_dask.storage.overlap import overlapped


@pytest.mark.parametrize("run", [Threads(2).map, overlapped], ids=["tasks", "requests"])
def test_a_signal_that_does_not_wake_the_main_thread_is_still_handled(run):
    handled = threading.Event()

    def stuck(_):
        time.sleep(0.2)  # until the main thread waits
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
        return handled.wait(10)

    before = signal.signal(signal.SIGUSR1, lambda *_: handled.set())
    try:
        assert list(run(stuck, range(2))) == [True, True]
    finally:
        signal.signal(signal.SIGUSR1, before)
