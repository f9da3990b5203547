import pytest
from support import write

import caseeval as ce

START = {"type": "object", "properties": {"start": {"format": "date-time"}}, "required": ["start"]}
TOOLS = [{"name": "create_event", "description": "Book a meeting.", "parameters": START}]
NOW = "2027-03-03T09:00"


def booked(when, **settings):
    """The action on a request for a meeting, and the values of its dates."""
    request = "Book a meeting" if when.isascii() else "احجز اجتماع"
    verdict = ce.preprocess(f"{request} {when}", TOOLS, NOW, **settings)
    return verdict.action, {finding.value for finding in verdict.findings}


@pytest.mark.parametrize(
    ("date", "expected"),
    [
        ("15 تشرين 1", "2027-10-15"),
        ("15 تشرين 2", "2027-11-15"),
        ("15 كانون 1", "2027-12-15"),
        ("15 كانون 2", "2028-01-15"),
        ("١٥ تشرين ٢", "2027-11-15"),
        ("۱۵ من كانون۱", "2027-12-15"),
        ("1 تشرين 2", "2027-11-01"),
        ("15 ت2", "2027-11-15"),
        ("15 تشرين ثاني", "2027-11-15"),
    ],
)
def test_levantine_months_can_be_numbered(date, expected):
    assert booked(f"يوم {date} الساعة 10 صباحا") == ("proceed", {f"{expected}T10:00"})


@pytest.mark.parametrize(
    "when",
    [
        "on my birthday at 2pm",
        "on my birthday at 2pm for two hours",
        "from 2pm to 4pm on Lee's birthday",
        "on our anniversary in the evening",
        "at 3pm on Eid",
        "on Eid al-Fitr with Lee at 3pm",
        "on Good Friday at 2pm",
        "on Onam at 2pm",
        "on Mother's Day at noon",
        "the day of the launch at 9am",
        "two days before my flight at 9am",
        "the night before the wedding at 9pm",
        "on 15 Brumaire at 10am",
        "on the 15th of Shawwal at 10am",
        "on the fifteenth at 2pm",
        "in June with Lee at 2pm",
        "on 15/Nov/2027 at 2pm",
        "on Firday at 2pm",
        "Christmas morning at 9am",
        "when Lee is back at 2pm",
        "لما يرجع أحمد من السفر الساعة 10 صباحا",
        "in Q3 at 2pm",
        "next term at 2pm",
        "on 20271115 at 2pm",
        "في عيد ميلادي الساعة 2 ظهرا",
        "في يوم ميلادي الساعة 2 ظهرا",
        "الساعة 3 عصرا بالعيد",
        "يوم الإطلاق الساعة 10 صباحا",
        "ليلة الزفاف الساعة 9 مساء",
        "في اليوم الوطني الساعة 10 صباحا",
        "قبل السفر بيومين الساعة 10 صباحا",
        "بعد يومين من الإطلاق الساعة 10 صباحا",
        "يوم 15 تشرين الساعة 10 صباحا",
        "يوم 1 شوال الساعة 10 صباحا",
        "في 15 برومير الساعة 10 صباحا",
    ],
)
def test_a_time_gets_no_value_beside_a_day_that_was_not_understood(when):
    assert booked(when) == ("clarify", {None})


@pytest.mark.parametrize(
    "when",
    [
        "at 2pm",
        "on his mobile at 2pm",
        "on Google Meet at 2pm",
        "on Lee's calendar at 2pm",
        "on the budget at 2pm",
        "on the 3rd floor at 2pm",
        "at 15 Main Street at 2pm",
        "for 4 people at 2pm",
        "about next term at 2pm",
        "about my birthday at 2pm",
        "for the birthday party at 2pm",
        "for my birthday today at 2pm",
        "at 2pm to check on Rita",
        "at 2pm, and text Lee that I am away on my birthday",
        "الساعة 2 ظهرا",
        "اليوم مع سارة الساعة 2 ظهرا",
        "الساعة 2 ظهرا مع شعبان",
        "في مطعم بعيد الساعة 2 ظهرا",
        "الساعة 2 ظهرا واطلب كعكة عيد ميلاد",
    ],
)
def test_a_time_is_todays_where_no_other_day_is_named(when):
    assert booked(when) == ("proceed", {"2027-03-03T14:00"})


def test_a_lexicon_can_add_occasions_and_venues():
    mine = write("mine.toml", '[days]\noccasions = "rollout"\nvenues = "acme"')
    assert booked("on rollout at 2pm", lexicons=[mine]) == ("clarify", {None})
    assert booked("on Acme at 2pm", lexicons=[mine]) == ("proceed", {"2027-03-03T14:00"})


def test_a_fortnight_is_counted_from_today():
    assert booked("in a fortnight at 2pm") == ("proceed", {"2027-03-17T14:00"})
