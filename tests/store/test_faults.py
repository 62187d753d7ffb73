import threading

import pytest

from harness.store import Store, StoreError
from tests.store import work as workers
from tests.store.work import SPAWN, Work, in_processes


@pytest.fixture(scope="module")
def barrier():
    with SPAWN.Manager() as manager:
        yield manager.Barrier(2)


def test_of_two_runs_at_once_one_computes_and_the_other_finds(place, barrier):
    (first, first_calls), (second, second_calls) = in_processes(
        workers.race, (place.location, "a", barrier), (place.location, "b", barrier)
    )
    assert first == second
    assert first_calls + second_calls == [list(range(6))]


def test_two_hosts_that_compute_the_same_entries_agree_on_the_first_written(bucket, barrier, tmp_path):
    hosts = [(f"s3://{bucket.name}", mark, barrier, str(tmp_path / mark)) for mark in "ab"]
    first, second = in_processes(workers.race_from_another_host, *hosts)
    assert first == second == list(Work().on(Store(f"s3://{bucket.name}", read_only=True)))


def test_a_later_writer_does_not_replace_an_entry(place):
    early = Store(place.location, share=(0, 1), barrier=lambda: None)  # sharing processes take no lock
    entries = Work([0], mark="late").on(Store(place.location), lambda index: Work([0], mark="early").on(early))
    assert list(entries) == [b"early0"]


def test_sharing_processes_split_what_is_missing_and_all_read_everything(place, barrier):
    Work(range(4)).on(Store(place.location))
    first, second = in_processes(workers.take_share, (place.location, 0, barrier), (place.location, 1, barrier))
    assert first[0] == second[0] == [Work(range(10)).expected, [b"0"], Work(range(10)).expected]
    assert (first[1], second[1]) == ([[4, 5, 6]], [[7, 8, 9]])
    assert (first[2], second[2]) == ([], [[0], [0]])


def test_the_barrier_is_met_as_often_whatever_is_found(tmp_path):
    met = []
    store = Store(tmp_path, barrier=lambda: met.append(True))
    for count, work in enumerate([Work(), Work(), Work([])], 1):
        work.on(store)
        assert len(met) == 2 * count


def test_a_waiting_run_takes_over_from_a_killed_one(place):
    reached = SPAWN.Event()
    worker = SPAWN.Process(target=workers.hang_at, args=(place.location, 4, reached), daemon=True)
    worker.start()
    assert reached.wait(60)
    threading.Timer(0.3, worker.kill).start()
    resumed = Work()
    assert list(resumed.on(Store(place.location))) == resumed.expected
    assert resumed.calls == [[4, 5]]
    worker.join()


def test_a_full_disk_is_a_clear_error_and_leaves_only_whole_entries(tmp_path):
    (message,) = in_processes(workers.run_out_of_room, (tmp_path,))
    assert f"cannot write to the store at {tmp_path}" in message
    assert not list(tmp_path.rglob("*.partial"))
    resumed = Work([0, 1, "x" * 8192])
    assert list(resumed.on(Store(tmp_path))) == resumed.expected
    assert resumed.calls == [["x" * 8192]]


def test_a_cut_connection_is_a_clear_error_and_loses_no_finished_entry(bucket, s3_server, tmp_path):
    location, work = f"s3://{bucket.name}/study", Work(range(30), kind="rollouts")
    with pytest.raises(StoreError, match=f"cannot write to the store at {location}.*Finished entries wait in"):
        work.on(Store(location), lambda index: setattr(s3_server, "cut", index >= 3))
    s3_server.cut = False
    assert list(work.on(Store(location))) == work.expected
    assert work.calls == [list(range(30))]
    assert not list((tmp_path / "cache").rglob("*.entry"))


def test_an_unreachable_bucket_is_not_taken_for_an_empty_or_damaged_one(bucket, s3_server):
    store, work = Store(f"s3://{bucket.name}"), Work()
    entries = work.on(store)
    s3_server.cut = True
    with pytest.raises(StoreError, match="cannot read"):
        list(entries)
    with pytest.raises(StoreError, match="cannot list"):
        work.on(store)
    assert len(work.calls) == 1


def test_a_pruned_entry_is_recognised_whichever_exception_class_a_thread_got(bucket, monkeypatch):
    from botocore.errorfactory import ClientExceptionsFactory

    def fresh_classes(client):  # what threads get when they race to a client's first use of them
        return ClientExceptionsFactory().create_client_exceptions(client.meta.service_model)

    monkeypatch.setattr("botocore.client.BaseClient.exceptions", property(fresh_classes))
    store, work = Store(f"s3://{bucket.name}"), Work()
    entries = work.on(store)
    store.prune()
    assert list(entries) == work.expected


def test_a_bucket_deleted_under_a_run_is_not_taken_for_pruned_entries(bucket):
    store, work = Store(f"s3://{bucket.name}"), Work()
    entries = work.on(store)
    store.prune()
    bucket.delete()
    with pytest.raises(StoreError, match=r"cannot read.*NoSuchBucket"):
        list(entries)


def test_a_bucket_that_does_not_exist_is_reported_before_any_work(bucket):
    work = Work()
    with pytest.raises(StoreError, match="NoSuchBucket"):
        work.on(Store(f"s3://{bucket.name}-mistyped"))
    assert work.calls == []
