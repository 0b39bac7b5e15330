from datetime import date, datetime, time, timedelta

import pytest

from psirag_ops.read.formats.number_formats import compile_format

ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'


@pytest.mark.parametrize(
    ("code", "value", "shown"),
    [
        ("0.00", 2.675, "2.68"),
        ("0", 2.5, "3"),
        ("0", -0.2, "0"),
        ("#,##0", -1234567.0, "-1,234,567"),
        ("#.##", 0.5, ".5"),
        ("0.0%", 0.125, "12.5%"),
        ("00000", 2134.0, "02134"),
        ("(000) 000-0000", 5551234567.0, "(555) 123-4567"),
        ('"INV-"0000', 7.0, "INV-0007"),
        ('0.0 "µg"', 5.0, "5.0 µg"),
        ("#,##0.00 [$€-407]", 1830.5, "1,830.50 €"),
        ('0.0,,"M"', 2_450_000.0, "2.5M"),
        (ACCOUNTING, 1830.5, "$1,830.50"),
        (ACCOUNTING, -5.0, "$(5.00)"),
        (ACCOUNTING, 0.0, "$-"),
        ("0;[Red]0", -5.0, "-5"),
        ('[>=1000]0.0,"k";0', 1500.0, "1.5k"),
        ("0.00E+00", 999_999.0, "1.00E+06"),
        ("##0.0E+0", 0.000_012, "12.0E-6"),
        ("# ?/?", 2.75, "2 3/4"),
        ("# ??/16", 0.5, "8/16"),
        ('General" kg"', 1.5, "1.5 kg"),
        ("dddd, mmmm d, yyyy", date(2026, 3, 2), "Monday, March 2, 2026"),
        ("[$-409]d-mmm-yy;@", date(2026, 3, 2), "2-Mar-26"),
        ("m/d/yy h:mm AM/PM", datetime(2026, 3, 2, 0, 5), "3/2/26 12:05 AM"),
        ("mm:ss.0", time(0, 1, 2, 500_000), "01:02.5"),
        ("[h]:mm", timedelta(hours=37, minutes=30), "37:30"),
    ],
)
def test_a_value_as_its_format_shows_it(code, value, shown):
    assert compile_format(code)(value) == shown
