import io

import pytest

from harness import progress


@pytest.mark.parametrize(("pause", "expected"), [(60, ""), (0, "judging: 2 of 2 after 00:00\n")])
def test_a_log_gets_at_most_plain_lines(monkeypatch, pause, expected):
    log = io.StringIO()
    monkeypatch.setattr(progress, "_terminal", log)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", pause)
    with progress.progress("judging", 2) as bar:
        bar.update(2)
    assert log.getvalue().removeprefix("judging: 0 of 2 after 00:00\n") == expected
