"""The Gregorian calendar, counted from 1970. Years start in March here, which puts the leap day last."""

_DAYS_IN_400_YEARS = 146097
_DAYS_BEFORE_1970 = 719468
_MONTHS_BEFORE_1970 = 1970 * 12 - 2


def _days_before(year: int) -> int:
    return 365 * year + year // 4 - year // 100 + year // 400


def _first_day_of(month: int) -> int:
    year, month = divmod(month + _MONTHS_BEFORE_1970, 12)
    return _days_before(year) + (153 * month + 2) // 5 - _DAYS_BEFORE_1970


def _month_of(day: int) -> int:
    era, day = divmod(day + _DAYS_BEFORE_1970, _DAYS_IN_400_YEARS)
    year = day // 365
    year -= _days_before(year) > day
    return 12 * (400 * era + year) + (5 * (day - _days_before(year)) + 2) // 153 - _MONTHS_BEFORE_1970
