import bz2
import gzip
import json
import lzma
import tomllib

import pytest

from harness.errors import InputError
from harness.readers import read_episodes
from tests.readers.logs import run, save

ROWS = "".join(json.dumps({"messages": run(1), "label": label}) + "\n" for label in (True, False)).encode()
UNREAD = {
    "header.jsonl": b'{"schema": 2}\n' + ROWS,
    "comment.jsonl": b"# exported in May\n" + ROWS,
    "partly.jsonl": ROWS + b'{"dialogue": ["Hi", "Hello"]}\n',
    "wrapped.json": json.dumps({"runs": [{"messages": run(1)}]}).encode(),
    "by_id.json": json.dumps({"a": run(1)}).encode(),
    "lists.json": json.dumps([run(1), run(2)]).encode(),
    "tokens.json": json.dumps({"input_ids": list(range(50))}).encode(),
    "pairs.csv": b"question,answer\nHi,Hello\n",
    "runs.zip": b"PK\x03\x04",
    "runs[1].parquet": b"PAR1",
    "runs.jsonl.zst": b"(\xb5/\xfd",
    "runs.jsonl.bak": ROWS,
    "broken.jsonl.gz": gzip.compress(ROWS)[:-12],
    "plain.jsonl.gz": ROWS,
    "runs.txt": ROWS,
    "part-00000": ROWS,
    "chat.md": b"**User:** Hi\n\n**Assistant:** Hello\n",
    "chat.yaml": b"- role: user\n  content: Hi\n",
    ".older.jsonl": ROWS,
    ".older/runs.jsonl": ROWS,
}


@pytest.fixture
def logs(tmp_path):
    save(tmp_path / "logs" / "a.json", run(1))
    return tmp_path / "logs"


def put(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)


@pytest.mark.parametrize("name", UNREAD)
def test_a_file_that_may_hold_episodes_stops_the_read_until_the_line_shown_is_added(logs, name):
    put(logs / name, UNREAD[name])
    with pytest.raises(InputError) as refusal:
        read_episodes(logs)
    assert f"  {name}" in str(refusal.value)
    episodes = read_episodes(logs, **tomllib.loads(str(refusal.value).splitlines()[-1]))
    assert ([each.id for each in episodes], episodes.excluded_files) == (["a"], [name])


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_logs_are_read(logs, suffix, packer):
    put(logs / f"b.jsonl.{suffix}", packer.compress(ROWS))
    put(logs / f"c.csv.{suffix}", packer.compress(b"prompt,response\nHi,Hello\n"))
    put(logs / f"d.json.{suffix}", packer.compress(json.dumps(run(1), indent=1).encode()))
    assert [each.id for each in read_episodes(logs)] == ["a", "b/1", "b/2", "c/1", "d"]


def test_files_that_cannot_hold_episodes_are_only_noted(logs):
    harmless = {
        "README.md": b"Each row has `messages:` and a label.",
        "plot.png": b"\x89PNG",
        "notes.txt": b"Ran overnight, and the user was happy.",
        "scores.csv": b"id,turn,score\na,1,0.5\nb,1,-2e-3\n",
        "config.json": b'{"model": {"name": "m", "layers": [1, 2]}}',
        ".git/config": b"\0",
    }
    for name, content in harmless.items():
        put(logs / name, content)
    episodes = read_episodes(logs)
    assert (episodes.files, len(episodes.notes)) == ([logs / "a.json"], len(harmless))


@pytest.mark.parametrize("pattern", ["old", "old/", "./old/*", "*.zip", "**/*.zip", "old/b.zip", "b.zip"])
def test_exclude_takes_names_paths_and_globs(logs, pattern):
    put(logs / "old" / "b.zip", b"PK")
    episodes = read_episodes(logs, exclude=[pattern, "absent"])
    assert episodes.excluded_files in (["old"], ["old/b.zip"])
    assert episodes.notes == ["exclude: 'absent' matches no file"]


def test_linked_folders_are_read_once(logs):
    save(logs.parent / "elsewhere" / "b.json", run(1))
    save(logs / "runs" / "c.json", run(1))
    for name, target in [("far", "../elsewhere"), ("far2", "../elsewhere"), ("latest", "runs"), ("loop", ".")]:
        (logs / name).symlink_to(target)
    assert [each.id for each in read_episodes(logs)] == ["a", "far/b", "runs/c"]


def test_a_broken_link_stops_the_read(logs):
    (logs / "more").symlink_to("../unmounted")
    with pytest.raises(InputError, match=r'exclude = \["more"\]'):
        read_episodes(logs)
