"""However a moment is written, it is the same number; and what is in doubt is refused."""

from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bpserve.models.errors import InputError
from bpserve.models.table.dates import date_parts, order_shown_by, to_seconds
from tests.support import QUICK, fit, read

SPELLINGS = {
    "2024-01-05": [
        *(
            "2024年1月5日",
            "２０２４年０１月０５日(金)",
            "2024년 1월 5일",
            "2024. 1. 5.",
            "05JAN2024",
        ),
        *("5. Januar 2024", "5 janv. 2024", "vendredi 5 janvier 2024", "5 de enero de 2024"),
        *("5 gennaio 2024", "sexta-feira, 5 de janeiro de 2024", "5 stycznia 2024", "5-Jan-24"),
        *("5 января 2024 г.", "Friday, January 5th, 2024", "2024-Jan-05", "5th of January 2024"),
    ],
    "2024-03-01": [
        *("2024-03", "2024/03", "03/2024", "Mar 2024", "März 2024", "marzo de 2024", "2024年3月"),
        *("1er mars 2024", "1 mrt 2024", "1º de março de 2024"),
    ],
    "2024-01-05T15:04:00": [
        *("Jan 5, 2024 at 3:04 PM", "Jan 5, 2024, 3:04\u202fp.m.", "5 janvier 2024 à 15h04"),
        *("2024年1月5日 15時4分", "2024/1/5 下午3:04", "2024. 1. 5 오후 3:04:00", "20240105T1504"),
        "5. Januar 2024 um 15:04 Uhr",
    ],
    "2024-01-05T15:04:05": [
        *("[05/Jan/2024:08:04:05 -0700]", "05/Jan/2024:15:04:05 +0000", "2024:01:05 15:04:05"),
        "Fri Jan 05 2024 16:04:05 GMT+0100 (Mitteleuropäische Normalzeit)",
        *("Fri Jan  5 15:04:05 2024", "Fri Jan 5 10:04:05 EST 2024", "20240105 15:04:05"),
        *("Fri Jan 05 15:04:05 +0000 2024", "2024-01-05 23:04:05 +0800 CST m=+0.000123"),
        *("Fri, 05 Jan 2024 07:04:05 -0800 (PST)", "Friday, 05-Jan-24 15:04:05 GMT"),
        *("20240105T150405", "20240105T160405+0100", "20240105_150405", "2024-01-05 16:04:05 CET"),
        *("2024-01-05T16:04:05+01:00[Europe/Paris]", "05-JAN-24 03.04.05.000000 PM"),
        *("2024/01/05 06:04:05 PM GMT+3", "2024-01-05 14:34:05 UTC-00:30"),
    ],
}
DAYS = [date(2021, 1, 1) + timedelta(at * 37 % 1100) for at in range(120)]


def seconds(iso):
    return datetime.fromisoformat(iso).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize("iso", SPELLINGS)
def test_spellings(iso):
    assert [cell for cell in SPELLINGS[iso] if not date_parts(cell)] == []
    assert [cell for cell in SPELLINGS[iso] if to_seconds(cell) != seconds(iso)] == []


def test_what_is_no_date():
    codes = ["1.2.10", "10.15.17", "20-45-77", "4711-03", "2019-20", "2024.03", "20240105"]
    words = ["Marketing 2024", "Invoice 5 Jan 2024", "20240105-1234", "5 jui 2024", "12 kg 24"]
    assert list(filter(date_parts, codes + words)) == []


def test_numbers_are_read_by_their_size():
    moment = 1_704_467_045
    for number in (moment, moment * 10**3, moment * 10**6, moment * 10**9, 20240105150405):
        assert {to_seconds(cell) for cell in (number, float(number), f" {number}")} == {moment}
    assert to_seconds(-moment * 1000) == -moment
    assert to_seconds(20240105) == to_seconds("20240105") == seconds("2024-01-05")
    for cell in (1e20, 10**400, "inf", True, 20241345):
        with pytest.raises(ValueError, match="is not a date"):
            to_seconds(cell)


def trained_on(cells, **options):
    records = [{"on": cell, "label": at % 2} for at, cell in enumerate(cells)]
    return fit(records, **QUICK, **options)


@pytest.mark.parametrize("form", ["%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%y/%m/%d"])
def test_a_column_shows_where_its_year_is(form):
    cells = [day.strftime(form) for day in DAYS]
    values = read(trained_on(cells), [{"on": cell} for cell in cells])
    assert values.numbers[:, 0].tolist() == [seconds(str(day)) for day in DAYS]


def test_a_year_that_could_be_the_day_is_refused():
    cells = [
        f"{day}-{month:02}-{year}" for day in (14, 15) for month in (3, 4) for year in (21, 22)
    ]
    with pytest.raises(InputError, match=r"day and year could be swapped.*year_first"):
        trained_on(cells)
    model = trained_on(cells, date_order="year_first")
    values = read(model, [{"on": "14-03-21"}, {"on": "25/12/2024"}])
    assert values.numbers[:, 0].tolist() == [seconds("2014-03-21"), seconds("2024-12-25")]
    monthly = [date_parts(f"01.06.{year:02}") for year in range(1, 26)]
    assert order_shown_by(monthly) is None
    assert order_shown_by([date_parts("14-03-21"), date_parts("99-03-21")]) == "year_first"


@pytest.mark.parametrize("mark", "./-")
def test_one_slip_does_not_move_the_year(mark):
    cells = ["32.01.24", *(f"{day:%d.%m.%y}" for day in DAYS)]
    with pytest.raises(InputError, match=r"Record 0.*this field's dates are day_first"):
        trained_on([cell.replace(".", mark) for cell in cells])


def test_slashes_keep_the_year_last():
    assert to_seconds("24/03/15") == seconds("2015-03-24")
    with pytest.raises(ValueError, match="this field's dates are month_first"):
        to_seconds("24/03/15", "month_first")


@given(
    st.lists(st.sampled_from([*"0129 -./:,+T年月日", "2024", "12", "jan", "pm", "٢"])).map("".join)
)
def test_any_text_is_read_or_refused(text):
    try:
        assert isinstance(to_seconds(text), float)
    except ValueError as error:
        assert text[:20] in str(error)  # noqa: PT017


@pytest.mark.parametrize("cell", [45321, "45321", 45321.5])
def test_a_spreadsheets_day_count_is_not_taken_for_1970(cell):
    with pytest.raises(ValueError, match="count of days"):
        to_seconds(cell)
