"""The ways in which people and spreadsheets write a number, a date or a truth value.

A reading gives the value of a text, or None. A text may have several readings: `1,200` and `3/4/2021` have two.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import NamedTuple

Value = bool | Decimal | date | datetime

CURRENCIES = "$€£¥₹"

_AMOUNT = re.compile(
    rf"(?P<sign>[-−(]?)(?P<unit>[{CURRENCIES}]?)\s?(?P<later_sign>[-−]?)(?P<body>.*?)\s?"
    rf"(?P<later_unit>[{CURRENCIES}%]?)(?P<bracket>\)?)"
)
_TIME = r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[AP]M)?)?"
_ZONE = r"(?(hour) ?(?:Z|UTC|GMT)?(?P<offset>[+-]\d\d(?::?\d\d)?)?)"
_YEAR = r"^[(\[]?(1\d|20)\d\d[)\]]?$"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:letters]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for letters in range(3, 10)}
_MONTH_STARTS = "|".join(name[:3] for name in _MONTH_NAMES.split())
_EITHER_WAY = (
    r"(?P<year>\d{4})[-/:](?P<month>\d\d?)[-/:](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    _WEEKDAY + r"(?P<day>\d\d?)(?:\.|st|nd|rd|th)?[- ](?P<month>[a-z]{3,9})\.?[- ](?P<year>\d{4})",
    _WEEKDAY + r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
)
SHORT_YEAR = re.compile(r"(\d\d?/\d\d?/|\d\d?-[a-z]{3}-|\d\d\.\d\d\.)\d\d" + _TIME, re.I)


class Reading(NamedTuple):
    kind: str  # of its values, in a user's words
    read: Callable[[str], Value | None]


def _plain(text: str) -> str:
    return " ".join(text.translate(_FULL_WIDTH).split())


def _truth(text: str) -> bool | None:
    return {"true": True, "false": False}.get(text.casefold())


def _digits(point: str, thousands: str) -> re.Pattern[str]:
    """Match a number with these marks. It has no leading zero, since `007` is a code."""
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{thousands}'’\s]\d{{3}})+"
    power = r"[eE][-+]\d{1,3}|e\d{1,2}"
    return re.compile(rf"(?P<whole>{whole})?(?:[{point}](?P<fraction>\d+))?(?P<power>{power})?", re.ASCII)


def _number(digits: re.Pattern[str], text: str) -> Decimal | None:
    """Read a number exactly. A currency sign is dropped, and a percentage is a share of 1.

    Brackets are an accountant's minus only around what looks like money: `(1946)` is more likely a year.
    """
    amount = _AMOUNT.fullmatch(_plain(text))
    parts = amount and digits.fullmatch(amount["body"])
    if not amount or not parts or not (parts["whole"] or parts["fraction"]):
        return None
    is_bracketed = amount["sign"] == "("
    is_bare = amount["body"].isdigit() and not amount["unit"] and not amount["later_unit"]
    if is_bracketed != bool(amount["bracket"]) or (is_bracketed and is_bare):
        return None
    minus = "-" if amount["sign"] or amount["later_sign"] else ""
    whole = re.sub(r"\D", "", parts["whole"] or "")
    power = int((parts["power"] or "e0")[1:]) - (2 if amount["later_unit"] == "%" else 0)
    return Decimal(f"{minus}{whole}.{parts['fraction'] or ''}e{power}")


def _year(text: str) -> Decimal | None:
    """Read a year, which a catalogue may put in brackets. It is chosen only where it fits more cells than a number."""
    return Decimal(text.strip("()[]")) if re.fullmatch(_YEAR, text, re.ASCII) else None


def _dates(*forms: str) -> list[re.Pattern[str]]:
    return [re.compile(form + _TIME + _ZONE, re.I | re.ASCII) for form in forms]


def _moment(forms: list[re.Pattern[str]], text: str) -> date | datetime | None:
    """Read a day, or a time on the clock where it was written, with its zone if it names one."""
    text = _plain(text)
    if not (parts := next(filter(None, (form.fullmatch(text) for form in forms)), None)):
        return None
    with suppress(ValueError):
        month = MONTHS.get(parts["month"].casefold()) or int(parts["month"])
        day = date(int(parts["year"]), month, int(parts["day"]))
        if not parts["hour"]:
            return day
        hour = int(parts["hour"])
        if parts["half"]:
            hour = hour % 12 + (12 if parts["half"].upper() == "PM" else 0)
        zone = parts["offset"] or ("Z" if text.upper().endswith(("Z", "UTC", "GMT")) else "")
        return datetime.fromisoformat(f"{day}T{hour:02}:{parts['minute']}:{parts['second'] or '00'}{zone}")
    return None


_DAY_FIRST = _dates(*_EITHER_WAY, r"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/](?P<year>\d{4})")
_MONTH_FIRST = _dates(*_EITHER_WAY, r"(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/](?P<year>\d{4})")

READINGS = {
    "truth": Reading("true/false", _truth),
    "decimal point": Reading("number", partial(_number, _digits(".", ","))),
    "decimal comma": Reading("number", partial(_number, _digits(",", "."))),
    "year": Reading("year", _year),
    "day first": Reading("date", partial(_moment, _DAY_FIRST)),
    "month first": Reading("date", partial(_moment, _MONTH_FIRST)),
}

# For pyarrow, which rules most text out far more quickly: what a reading of each kind may accept.
MAY_BE = {
    "true/false": r"(?i)^(true|false)$",
    "number": r"^[^\pL]*\pN[^\pL]*([eE][^\pL]+)?$",
    "year": _YEAR,
    "date": rf"(?i)^\pN{{1,4}}([^\pL\pN]\pN\pN?){{2}}|^.{{0,16}}\b({_MONTH_STARTS}).{{1,14}}\pN{{4}}",
}


def values_of(text: str, kind: str | None = None) -> set[Value]:
    """Return all that a text could mean other than itself, or all of one kind."""
    readings = (reading for reading in READINGS.values() if kind in (None, reading.kind))
    return {value for reading in readings if (value := reading.read(text)) is not None}
