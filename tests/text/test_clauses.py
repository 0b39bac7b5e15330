import pytest

from psirag_ops.text.acronyms import definitions
from psirag_ops.text.clauses import citations, own_numbers


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("as Rule 9.2.10 says, see section 4.2.", {"§9.2.10", "§4.2"}),
        ("Rules \u200e2.7.1, 3.1 and A6.4", {"§2.7.1", "§3.1", "§a6.4"}),
        ("under section 61(2)(a) or § 7", {"§61", "§61.2", "§7"}),
        ("it weighs 4.2 kg, and is part 50% done", set()),
    ],
)
def test_citations(text, numbers):
    assert {number for number, _, _ in citations(text)} == numbers


def test_a_question_may_give_a_bare_number():
    assert [number for number, _, _ in citations("What does 7.2 say?", bare=True)] == ["§7.2"]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("Contract > 4. Payment\nIt is due.", {"§4"}),
        ("Contract\n7.2 The supplier pays.\n\n**7.3** The buyer waits.", {"§7.2", "§7.3"}),
        ("Conduct 9.2.10\nA firm must report.", {"§9.2", "§9.2.10"}),
        ("Act Part 6.61.(2)\nA firm must report.", {"§6.61", "§6.61.2", "§61", "§61.2"}),
        ("Lease\nArticle 12: Rent", {"§12"}),
        ("Apollo 11 in 1969\n1. Stir.\n2. Bake.", set()),
    ],
)
def test_own_numbers(text, numbers):
    assert own_numbers(text).keys() == numbers


@pytest.mark.parametrize(
    ("text", "defined"),
    [
        ("Staff earn Paid Time Off (PTO) monthly.", {"PTO": "Paid Time Off"}),
        ('Sign the statement of work (the "SOW").', {"SOW": "statement of work"}),
        ("Ask the Food and Drug Administration (FDA).", {"FDA": "Food and Drug Administration"}),
        ("Our SLAs (service-level agreements) hold.", {"SLA": "service-level agreements"}),
        ("He lives in Boston (USA), near MIT (which is large).", {}),
    ],
)
def test_acronyms(text, defined):
    assert definitions(text) == defined
