import pytest

from psirag_ops.abstract.faults import fault_of
from psirag_ops.abstract.model import PROMPT

CHILDREN = [
    "Part X-200\nX-200 is a ceramic check valve, rated to 16 bar. Velmora Ceramics supplies it.",
    "Velmora Ceramics\nThe firm fires alumina in Porto Alvão, Portugal, and employs 1,400 people.",
    "Incident INC-1107\nOn 3 March a cracked valve leaked chlorine at the Fenwick water works.",
    "Travel policy\nHotel costs are refunded up to 120 euros a night. Receipts are due within ten days.",
]


@pytest.mark.parametrize(
    "summary",
    [
        "Velmora, a Portuguese firm of 1400 people, supplies the X-200 valve. One leaked at Fenwick.",
        "The 4 passages cover a check valve, its supplier, a leak in March and HR rules for hotels.",
        "In the 2020s, a 21st-century valve from Velmora leaked at Fenwick.",
        "Valve X-200 is rated to 16 bar. It is supplied by Velmora. Hotels may cost 120 euros.",
    ],
)
def test_a_faithful_abstract_passes(summary):
    assert fault_of(summary, CHILDREN, PROMPT) is None


@pytest.mark.parametrize(
    ("summary", "fault"),
    [
        ("One paragraph that covers every passage, keeps names, numbers and relations.", "instructions"),
        ("The valve leaked, " + "and the valve was replaced, " * 8, "repeats itself"),
        ("Part X-200", "too short"),
        (
            "Velmora supplies a check valve rated to 16 bar. A cracked valve leaked chlorine at Fenwick. "
            * 2,
            "repeats itself",
        ),
        (
            "Das Ventil wird von einer Firma geliefert, und es ist in dem Werk im März nicht dicht gewesen.",
            "language",
        ),
        ("这些段落介绍了一种陶瓷止回阀、它的供应商以及水厂发生的一次氯气泄漏。", "language"),
        ("A valve from Velmora leaked chlorine beyond the safe limit of 250 ppm.", "names or numbers"),
        ("A valve from Velmora and Korvatunturi leaked chlorine at the water works.", "names or numbers"),
        ("A valve from Velmora leaked chlorine, as Margaret Thompson reported.", "names or numbers"),
        (
            "Hotel costs are refunded up to 120 euros a night, with receipts due within ten days.",
            "only one",
        ),
    ],
)
def test_each_fault_is_named(summary, fault):
    assert fault in fault_of(summary, CHILDREN, PROMPT)


def test_a_phrase_that_takes_nothing_from_long_passages_is_a_stub():
    assert "too short" in fault_of("A summary of the given passages.", CHILDREN * 10, PROMPT)
    assert fault_of("A valve leaked, and hotels are refunded.", CHILDREN * 10, PROMPT) is None


def test_a_number_that_was_spoken_digit_by_digit_may_be_written_in_digits():
    summary = "The designer chose the chip 4835 for the remote control."
    assert (
        fault_of(summary, ["For the remote control I chose the chip four eight three five."], PROMPT) is None
    )
    assert fault_of(summary, ["For the remote control I chose one chip of the four."], PROMPT)


def test_an_abstract_in_the_passages_own_language_passes():
    children = [
        "Die Pumpe wird im Werk gewartet, und das ist in jedem Jahr nötig.",
        "Das Ventil ist nicht dicht.",
    ]
    summary = "Die Wartung der Pumpe ist in jedem Jahr nötig, und das Ventil ist nicht mehr dicht."
    assert fault_of(summary, children, PROMPT) is None
