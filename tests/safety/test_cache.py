"""Whatever is wrong with the compile cache, the result is a recompile."""

import os
import subprocess

import pytest
from safety.support import command, environment, run

import headrace as tf
from headrace._src.kernel import cache, target
from headrace._src.kernel.assembly import Assembly

IMAGE = bytes(range(256)) * 12


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("HEADRACE_CACHE_BYTES", raising=False)
    return tmp_path / "cache" / "objects"


def objects_in(folder):
    return [path for path in folder.iterdir() if len(path.name) >= 64]


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def compute():
    print(int(tf.function(lambda x: x * 6)(tf.constant(7))))


def test_processes_fill_one_cache_at_once_and_survive_its_damage(folder):
    options = {"env": environment(), "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command(compute), **options) for _ in range(2)]
    assert [process.communicate(timeout=240)[0] for process in processes] == ["42\n"] * 2
    files = {path: path.stat().st_ino for path in objects_in(folder)}
    assert run(compute) == "42"
    assert files == {path: path.stat().st_ino for path in objects_in(folder)}  # Nothing compiled.
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    assert run(compute) == "42"


def test_any_damaged_or_misplaced_file_is_a_miss(folder):
    cache.save("a", IMAGE[:40], ["notes"])
    (path,) = objects_in(folder)
    whole = path.read_bytes()
    assert cache.load("a") == (IMAGE[:40], ["notes"])
    for place in range(len(whole)):
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (flipped, whole[:place]):
            path.write_bytes(damaged)
            assert cache.load("a") is None
    path.unlink()
    cache.save("b", IMAGE, [])
    objects_in(folder)[0].rename(path)
    assert cache.load("a") is None
    for make in (os.mkfifo, os.mkdir):
        path.unlink()
        make(path)
        assert cache.load("a") is None
    cache.save("a", IMAGE, [])
    assert objects_in(folder) == [path]


def test_code_of_another_cpu_or_version_is_not_used(folder, monkeypatch):
    Assembly.generated("key", lambda code: None, True).image()
    assert Assembly.cached("key", True)
    host = target.host()
    for owner, name, other in [
        (target, "host", lambda: host._replace(cpu="other")),
        (target, "host", lambda: host._replace(features=host.features + ",+other")),
        (cache, "_generator_digest", lambda: b"other"),
    ]:
        with monkeypatch.context() as patches:
            patches.setattr(owner, name, other)
            assert Assembly.cached("key", True) is None


def test_it_is_private_whatever_the_umask(folder):
    before = os.umask(0)
    try:
        cache.save("a", IMAGE, [])
    finally:
        os.umask(before)
    assert not any(x.stat().st_mode & 0o077 for x in (folder.parent, folder, *folder.iterdir()))


def test_what_others_could_have_written_is_not_used(folder, monkeypatch):
    cache.save("a", IMAGE, [])
    for path in (folder, *objects_in(folder)):
        path.chmod(0o777)
        assert cache.load("a") is None
        path.chmod(0o700)
    assert cache.load("a")
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    cache.save("b", IMAGE, [])
    assert cache.load("a") is None
    assert len(objects_in(folder)) == 1


@pytest.mark.parametrize("fault", ["file", "dangling link", "read-only"])
def test_a_folder_that_cannot_be_used_is_no_failure(folder, fault):
    folder.parent.mkdir()
    if fault == "file":
        folder.write_text("mine")
    elif fault == "dangling link":
        folder.symlink_to(folder.parent / "absent")
    else:
        folder.mkdir(0o500)
    assert Assembly.generated("key", lambda code: None, True).image()
    assert fault != "file" or folder.read_text() == "mine"


@pytest.mark.parametrize("limit", [0, 2000, 10_000, 100_000])
def test_it_stays_within_its_limit_and_deletes_only_its_own(folder, monkeypatch, limit):
    folder.mkdir(0o700, parents=True)
    (folder / "thesis.txt").touch()
    monkeypatch.setenv("HEADRACE_CACHE_BYTES", str(limit))
    for number in range(100):
        cache.save(str(number), IMAGE, [])
        assert size_of(folder) <= limit
    assert (folder / "thesis.txt").exists()
    assert len(objects_in(folder)) >= limit // (2 * len(IMAGE))


def test_a_save_in_the_middle_of_a_trim_is_counted_once(folder, monkeypatch):
    for number in range(20):
        cache.save(str(number), IMAGE, None)
    before, listing = (folder / "tally").stat().st_size, cache._listing

    def list_and_save(descriptor):
        found = listing(descriptor)
        monkeypatch.setattr(cache, "_listing", listing)
        cache.save("meanwhile", IMAGE, None)
        return found

    monkeypatch.setattr(cache, "_listing", list_and_save)
    with cache._folder() as descriptor:
        cache._trim(descriptor)
    assert before < (folder / "tally").stat().st_size < 1.2 * before


def test_old_files_and_those_of_killed_writers_go_first(folder, monkeypatch):
    cache.save("used", IMAGE, [])
    cache.save("unused", IMAGE, [])
    leftover = folder / ("a" * 64 + ".1234")
    leftover.write_bytes(b"half")
    for path in objects_in(folder):
        os.utime(path, (1, 1))
    cache.load("used")
    monkeypatch.setenv("HEADRACE_CACHE_BYTES", "12000")
    cache.save("new", IMAGE, [])
    assert [bool(cache.load(key)) for key in ("used", "unused", "new")] == [True, False, True]
    assert not leftover.exists()


def test_a_bad_limit_is_reported_and_ignored(folder, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_BYTES", "a lot")
    with pytest.warns(RuntimeWarning, match="HEADRACE_CACHE_BYTES"):
        cache.save("a", IMAGE, [])
    assert cache.load("a")
