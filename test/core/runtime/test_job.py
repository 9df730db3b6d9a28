import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from landlearn.core import Cancelled, Job
from landlearn.core.runtime.job import checkpoint


def test_results_come_in_order_and_progress_rises_to_the_end_of_its_part():
    shares = []
    job = Job(threads=3, on_progress=shares.append).part(0.5, 1).part(0, 0.5)
    results = list(job.map(lambda n: time.sleep(0.002 * (n % 3)) or n * n, range(20)))
    assert results == [n * n for n in range(20)]
    assert shares == sorted(shares)
    assert shares[0] > 0.5
    assert shares[-1] == 0.75


def test_workers_run_only_a_little_ahead_of_the_reader():
    started = []
    results = Job(threads=2).map(started.append, range(100))
    next(results)
    time.sleep(0.05)
    assert len(started) <= 5


def test_an_error_on_a_worker_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(Job().map(lambda n: 1 / n, [1, 0, 2]))


def test_cancel_abandons_work_that_cannot_be_interrupted():
    release, stopped = threading.Event(), threading.Event()

    def stubborn():
        release.wait(30)
        try:
            checkpoint()
        except Cancelled:
            stopped.set()

    with pytest.raises(Cancelled):
        Job(is_cancelled=lambda: True).call(stubborn)
    assert not stopped.is_set()
    release.set()
    assert stopped.wait(5)


def test_callbacks_stay_on_the_calling_thread_when_maps_are_nested():
    callers = set()
    job = Job(on_progress=lambda share: callers.add(threading.get_ident()))
    assert list(job.map(lambda n: sum(job.map(abs, range(n))), [3, 4])) == [3, 6]
    assert callers == {threading.get_ident()}


def test_threads_live_on_and_are_used_again():
    # PROJ 9.5 crashes after a thread that has used a CRS ends.
    job = Job(threads=2)
    used = {t for _ in range(200) for t in job.map(lambda _: threading.current_thread(), range(4))}
    time.sleep(0.05)
    assert all(thread.is_alive() for thread in used) and len(used) < 30


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_jobs_that_overlap_hold_blas_to_one_thread_and_then_restore_it():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first, second = (Job(1).map(lambda _: blas_threads(), range(5)) for _ in range(2))
        assert next(first) == next(second) == {1}
        assert list(first) == list(second) == [{1}] * 4
        assert blas_threads() == before


def test_a_step_without_progress_can_still_be_cancelled():
    shares = []
    with pytest.raises(Cancelled):
        Job(on_progress=shares.append, is_cancelled=lambda: True).without_progress().progress(1)
    assert not shares
