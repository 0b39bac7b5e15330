import pytest
from hypothesis import given
from hypothesis import strategies as st

from psirag_ops.text.values import date_in, moment, number


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[
            (text, 1830.5)
            for text in ("1830.5", "1,830.50", "£1,830.50", "1.830,50 €", "1 830,5", "USD 1830.5")
        ],
        *[(text, -40) for text in ("-40", "($40)", "-$40", "$-40")],
        ("12.5%", 0.125),
        ("02134", 2134),
        *[(text, None) for text in ("1,2,3", "(40", "X-200", "1e999", "10 kg", "")],
    ],
)
def test_numbers(text, value):
    assert number(text) == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[
            (text, "2026-03-14 00:00")
            for text in ("2026-03-14", "2026/03/14", "14.03.2026", "14th March 2026", "Mar 14, 2026")
        ],
        ("14/Mar/26 9:05 PM", "2026-03-14 21:05"),
        *[(text, None) for text in ("03/04/2026", "2026/13/01", "14 March 2026 or so")],
    ],
)
def test_dates(text, value):
    assert ((when := moment(text)) and f"{when:%Y-%m-%d %H:%M}") == value


@pytest.mark.parametrize(
    ("name", "day"),
    [
        ("minutes_2025-06-03.md", "2025-06-03"),
        ("Report, Q3 2023", "2023-07-01"),
        ("Prices, May 2024", "2024-05-01"),
        ("policy-2021.pdf", "2021-01-01"),
        ("Part 12019", None),
    ],
)
def test_dates_in_names(name, day):
    assert ((when := date_in(name)) and f"{when:%Y-%m-%d}") == day


@given(st.text() | st.text("0129 ,.-/:%$(Mar"))
def test_no_text_is_both_or_fails(text):
    date_in(text)
    assert number(text) is None or moment(text) is None
