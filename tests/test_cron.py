"""When a timer that is given as a cron expression is due."""

from datetime import datetime

import pytest

from acpmux.agents.reports import cron

THURSDAY = datetime(2026, 12, 31, 13, 42, 30)


@pytest.mark.parametrize(
    ("expression", "due"),
    [
        ("* * * * *", "2026-12-31 13:43"),
        ("42 13 * * *", "2027-01-01 13:42"),
        ("*/20 9-11,15 * * *", "2026-12-31 15:00"),
        ("0 0 1 7 *", "2027-07-01 00:00"),
        ("0 9 * * 0", "2027-01-03 09:00"),
        ("0 9 20 * 1", "2027-01-04 09:00"),
        ("0 0 30 2 *", None),
        ("61 * * * *", None),
        ("*/0 * * * *", None),
        ("tomorrow", None),
    ],
)
def test_the_next_time_that_matches(expression, due):
    expected = datetime.fromisoformat(due).timestamp() if due else None
    assert cron.next_time(expression, THURSDAY.timestamp()) == expected
