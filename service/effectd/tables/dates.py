"""Reads texts as dates. A date is a float: microseconds since 1970 on the clock that the file shows."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np

from effectd.arrays import Floats
from effectd.tables.numbers import Unreadable

DAY = 86_400e6
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d.*)?")
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
# A short year needs slashes or padding, so that the version 1.2.10 is no date.
_DAY_AND_TIME = re.compile(
    r"(?P<day>\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.]) ?\d\d?\3 ?\d{4}|\d\d?/\d\d?/\d\d|\d\d([-.])\d\d\4\d\d"
    r"|(?:\d\d?[-/. ]*[a-z]{3,9}|[a-z]{3,9}[-/. ]+\d\d?)[-/., ]*\d\d(?:\d\d)?)"
    r"(?:[T, ]+(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE,
)
_ORDERS = [
    *(f"{start} {year}" for year in ("%Y", "%y") for start in ("%d %m", "%m %d", "%d %b", "%d %B", "%b %d", "%B %d")),
    "%y %m %d",
]
_SET_FORMAT = "set `date_format` in the dataset's metadata, such as '%d/%m/%Y' or '%m/%d/%Y'"
_NO_DATE = f"list it in `missing_values` if it means a missing value, or {_SET_FORMAT}"


def _microseconds(moment: datetime) -> float:
    return float((moment.replace(tzinfo=None) - _EPOCH) // _MICROSECOND)


def as_date(text: str) -> float | None:
    """A date or time in ISO 8601 without a time zone, or None for any other text."""
    with suppress(ValueError):
        if ISO_DATE.fullmatch(text) and (moment := datetime.fromisoformat(text)).tzinfo is None:
            return _microseconds(moment)
    return None


def spell_date(date: float, with_time: bool) -> str:
    """In ISO 8601."""
    return str(np.datetime64(int(date), "us").astype(f"M8[{'us' if date % 1e6 else 's' if with_time else 'D'}]"))


def read_dates(texts: list[str], date_format: str | None) -> Floats:
    """The date of each trimmed text, shaped [texts]. Raises `Unreadable` if any has none, or has two."""
    if date_format:
        with suppress(ValueError):  # The format may be meant for another column.
            return np.array([_microseconds(datetime.strptime(text, date_format)) for text in texts])
    days, times = [], []
    for text in texts:
        if not (found := _DAY_AND_TIME.fullmatch(text)):
            raise Unreadable(text, _NO_DATE)
        day, hour, minute, second, half = found.group("day", "hour", "minute", "second", "half")
        hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour or 0)
        days.append(day)
        times.append(round((3600 * hours + 60 * int(minute or 0) + float(second or 0)) * 1e6))
    by_day = _read_days(dict(zip(days, texts, strict=True)), date_format)
    return np.array([by_day[day] + time for day, time in zip(days, times, strict=True)])


def _read_days(examples: dict[str, str], date_format: str | None) -> dict[str, float]:
    """Tries each order of day, month and year on all days. `examples` holds a whole text for each day."""
    readings: dict[str, dict[str, float]] = {order: {} for order in _ORDERS}
    for day, text in examples.items():
        parts = " ".join(re.findall(r"\d+|[A-Za-z]+", day))
        for order in list(readings):
            try:
                if "." in day and order == "%y %m %d" and not day[:4].isdigit():
                    raise ValueError("a short year does not come first between points")
                readings[order][day] = _microseconds(
                    datetime.strptime(parts, "%Y %m %d" if day[:4].isdigit() else order)
                )
            except ValueError:
                del readings[order]
        if not readings:
            raise Unreadable(text, _NO_DATE)
    # The format also settles the order where only some cells have a time.
    if reading := readings.get(" ".join(re.findall("%[dmbByY]", date_format or ""))):
        return reading
    first, *others = readings.values()
    for day in (day for day in first for other in others if other[day] != first[day]):
        raise Unreadable(examples[day], f"its order of day and month is unclear: {_SET_FORMAT}", is_unclear=True)
    return first
