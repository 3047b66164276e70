"""The ways in which people and spreadsheets write a number, a date or a truth value.

A reading gives the value of a text, or None. A text may have several readings: `1,200` and `3/4/2021` have two.
"""

import calendar
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

Value = bool | int | float | datetime
Reading = Callable[[str], Value | None]

_MAX_DIGITS = 18  # a longer whole number is a code, and fits no integer type
_AMOUNT = re.compile(r"(?P<sign>[-−(]?)(?P<unit>[$€£¥₹]?)\s?(?P<later>[-−]?)(?P<body>.*?)\s?(?P<after>[$€£¥₹%]?)(\)?)")
_TIME = r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[AP]M)?)?"
_ZONE = r" ?(?P<zone>Z|[+-]\d\d:?\d\d)?"
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_MONTHS = {name.casefold(): n for names in (calendar.month_name, calendar.month_abbr) for n, name in enumerate(names)}
_EITHER_WAY = (
    r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<day>\d\d?)\.?[- ](?P<month>[a-z]{3,9})\.?[- ](?P<year>\d{4})",
    r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
)
SHORT_YEAR = re.compile(r"(\d\d?/\d\d?/|\d\d?-[a-z]{3}-|\d\d\.\d\d\.)\d\d" + _TIME, re.I)


def _plain(text: str) -> str:
    return " ".join(text.translate(_FULL_WIDTH).split())


def truth(text: str) -> bool | None:
    return {"true": True, "false": False}.get(text.casefold())


def _digits(point: str, thousands: str) -> re.Pattern[str]:
    """With no leading zero, since `007` is a code."""
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{thousands}'’\s]\d{{3}})+"
    return re.compile(rf"(?P<whole>{whole})?(?:[{point}](?P<fraction>\d+))?(?P<power>[eE][-+]\d+|e\d+)?", re.ASCII)


def _number(digits: re.Pattern[str], text: str) -> int | float | None:
    """A currency sign is dropped, a percentage is a share of 1, and brackets are an accountant's minus."""
    amount = _AMOUNT.fullmatch(_plain(text))
    if not amount or (amount["sign"] == "(") != (amount[6] == ")") or not (parts := digits.fullmatch(amount["body"])):
        return None
    whole, minus = re.sub(r"\D", "", parts["whole"] or ""), "-" * bool(amount["sign"] or amount["later"])
    if not (whole or parts["fraction"]):
        return None
    if parts["fraction"] or parts["power"] or amount["after"] == "%":
        power = int((parts["power"] or "e0")[1:]) - 2 * (amount["after"] == "%")
        return float(f"{minus}{whole}.{parts['fraction'] or 0}e{power}")
    return int(minus + whole) if len(whole) <= _MAX_DIGITS else None


def _dates(*forms: str) -> list[re.Pattern[str]]:
    return [re.compile(form + _TIME + _ZONE, re.I | re.ASCII) for form in forms]


def _moment(forms: list[re.Pattern[str]], text: str) -> datetime | None:
    """A time that names its zone becomes UTC."""
    if parts := next(filter(None, (form.fullmatch(_plain(text)) for form in forms)), None):
        hour, second = int(parts["hour"] or 0), float(parts["second"] or 0)
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM") if parts["half"] else hour
        with suppress(ValueError, OverflowError):
            month = _MONTHS.get(parts["month"].casefold()) or int(parts["month"])
            day = f"{parts['year']}-{month:02}-{parts['day']:0>2}"
            clock = f"{hour:02}:{parts['minute'] or '00'}:{second:09.6f}{parts['zone'] or ''}"
            found = datetime.fromisoformat(f"{day}T{clock}")
            return found.astimezone(UTC).replace(tzinfo=None) if found.tzinfo else found
    return None


decimal_point: Reading = partial(_number, _digits(".", ","))
decimal_comma: Reading = partial(_number, _digits(",", "."))
day_first: Reading = partial(_moment, _dates(*_EITHER_WAY, r"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/](?P<year>\d{4})"))
month_first: Reading = partial(_moment, _dates(*_EITHER_WAY, r"(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/](?P<year>\d{4})"))

READINGS: dict[str, Reading] = {
    "truth": truth,
    "decimal point": decimal_point,
    "decimal comma": decimal_comma,
    "day first": day_first,
    "month first": month_first,
}


def values_of(text: str) -> set[Value]:
    """All that a text could mean, other than itself."""
    return {value for reading in READINGS.values() if (value := reading(text)) is not None}
