import pytest
from hypothesis import given
from hypothesis import strategies as st

from psirag_ops.text.sentences import sentence_spans

WRAPPED = "This line was broken by an editor at a fixed width, just before\nParis was named."


@pytest.mark.parametrize(
    ("sentences", "separator"),
    [
        (
            ["Dr. J. R. Smith left the U.S. in Jan. 1990.", 'He said "no."', "Why?", "It cost 1.5 million."],
            " ",
        ),
        (["A Sra. Silva chegou.", "Ótimo!"], " "),
        (["你好。", "他说：“好。”", "再见"], ""),
        (["यह घर है।", "वह बड़ा है।"], " "),
        (["Title", "1. First item", "- second", "| a | b |", "| c | d |", "# Heading", "text"], "\n"),
        ([WRAPPED, "Next"], "\n\n"),
        (["the pump failed yesterday.", "nobody noticed"], " "),
    ],
)
def test_sentences(sentences, separator):
    text = separator.join(sentences)
    assert [text[start:end] for start, end in sentence_spans(text)] == sentences


@given(st.text("aB1.!。”\n\r #|"))
def test_spans_hold_every_character_but_space_once(text):
    sentences = [text[start:end] for start, end in sentence_spans(text)]
    assert all(sentence and sentence == sentence.strip() for sentence in sentences)
    assert "".join("".join(sentences).split()) == "".join(text.split())
