import pytest
from hypothesis import given
from hypothesis import strategies as st

from psirag_ops.text.terms import MAX_TERM_LENGTH, terms


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("running pumps", "The pump runs."),
        ("sao paulo informacao", "Informação sobre São Paulo"),
        ("Sa\u0303o", "São"),
        ("STRASSE lodz", "Straße in Łódź"),
        ("office x200", "The oﬃce has an Ｘ－２００."),
        ("maintenance", "main\u00adtenance"),
        ("Maurice", "St. Maurice’s Abbey"),
        ("X-200", "part X-200, left"),
        ("X 200", "part X-200"),
        ("C++ C#", "(C++/C#)"),
        ("retry", "set max_retry_count"),
        ("東京", "私は東京都に住む"),
        ("猫", "我的猫很可爱"),
        ("タワー", "東京ﾀﾜｰ"),
        ("iphone", "新しいiPhoneを買う"),
        ("서울", "서울에서 만나요"),
        ("ภาษา", "ฉันเรียนภาษาไทย"),
        ("москва", "МОСКВА"),
        ("كتاب", "كِتَاب"),
        ("to be or not to be", "To be, or not to be, that is the question"),
    ],
)
def test_a_query_matches_the_text_as_people_write_it(query, text):
    assert terms(query)
    assert set(terms(query)) <= set(terms(text, keep_stop_words=True))


@pytest.mark.parametrize(
    ("query", "text"), [("C++", "C and C#"), ("15", "1.5"), ("が", "か"), ("काम", "कम"), ("東京", "京東")]
)
def test_different_words_stay_apart(query, text):
    assert not set(terms(query)) <= set(terms(text, keep_stop_words=True))


def test_stop_words_go_unless_they_are_all_there_is():
    assert terms("Who is the founder?") == ["founder"]
    assert terms("The Who") == ["the", "who"]
    assert terms("thé vert") == ["the", "vert"]
    assert terms('" * ( ) ~') == []


@given(st.text(st.characters(codec=None)) | st.text("aé+#-.1猫\0 \ud800", max_size=200))
def test_every_term_can_be_stored(text):
    for term in terms(text + "z" * 500, keep_stop_words=True):
        assert term.split() == [term]
        assert 0 < len(term) <= MAX_TERM_LENGTH
        assert b"\0" not in term.encode()


def test_a_raised_digit_does_not_change_the_word_or_number_before_it():
    assert terms("10⁶ $40² policy² H₂O m²") == ["10", "6", "40", "2", *terms("policy"), "2", "h2o", "m2"]
