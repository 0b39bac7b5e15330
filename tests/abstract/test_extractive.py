import os
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from psirag_ops.abstract.extractive import ExtractiveWriter
from psirag_ops.abstract.writer import Abstract

PUMPS = (
    "Heron pump\nIt is a dosing pump for small water works. The weather was fine on the day of the launch.",
    "Kestrel pump\nThe Kestrel pump is a dosing pump for chlorine. It replaced model X-200 in 2019.",
    "Osprey valve\nIt shuts the dosing pump off when the water pressure drops. See below for more:",
)


@pytest.fixture
def write(cap, chunks):
    return lambda *texts: ExtractiveWriter(cap).write(chunks(*texts))


def test_each_child_gets_a_sentence_that_names_it(write):
    abstract = write(*PUMPS)
    assert set(abstract.summary.splitlines()) >= {
        "Heron pump: It is a dosing pump for small water works.",
        "The Kestrel pump is a dosing pump for chlorine.",
        "Osprey valve: It shuts the dosing pump off when the water pressure drops.",
    }
    assert set(abstract.keywords) >= {"dosing pump", "Heron pump", "Kestrel pump", "Osprey valve"}
    assert abstract.writer == "extractive"


def test_the_layer_above_keeps_subjects_and_shared_keywords(cap, write):
    lower = [write(*PUMPS[:2]), write(*PUMPS[1:])]
    upper = ExtractiveWriter(cap).write([each.as_child() for each in lower])
    assert "Heron pump: It is a dosing pump for small water works." in upper.summary.splitlines()
    assert set(upper.keywords[:2]) == {"dosing pump", "Kestrel pump"}


def test_no_line_at_any_layer_can_be_read_as_about_the_line_above(cap, write):
    louis = "Louis, Dauphin of France\nLouis was the heir of the French king and a son of the queen."
    otto = "Otto of Swabia\nHe was the son of Duke Frederick and of the queen. The king died. "
    otto += "He was born a French heir."
    untitled = (
        "The queen had a French heir in the spring of that year. He was the son of another king entirely."
    )
    lower = write(louis, otto, untitled)
    upper = ExtractiveWriter(cap).write([lower.as_child(), write(*PUMPS).as_child()])
    assert "Otto of Swabia: He was the son of Duke Frederick and of the queen." in lower.summary
    assert "Louis, Dauphin of France: Louis was" in lower.summary
    assert "He was born" not in lower.summary
    assert not any(line.startswith("He ") for each in (lower, upper) for line in each.summary.splitlines())


def test_one_documents_title_stands_once_and_goes_with_its_lines_to_the_layer_above(cap, write):
    manual = write(
        "Heron manual\nSeals must be replaced every two thousand hours of running.",
        "Heron manual\nBearings need fresh grease after every long season of running.",
    )
    assert manual.summary.splitlines()[0] == "Heron manual:"
    upper = ExtractiveWriter(cap).write([manual.as_child(8), write(*PUMPS).as_child()])
    assert upper.summary.startswith("Heron manual: Seals must be")


def test_children_get_lines_in_proportion_to_their_size(cap, write):
    def about(name, words):
        return write(
            *(
                f"{name} {word}\n{name} {word} covers {word}ness, {word}ing and {word}ful work."
                for word in words
            )
        )

    children = (
        about("Alpha", ["mill", "farm", "dock", "mine"]),
        about("Beta", ["bank", "shop", "kiln", "port"]),
    )
    for sizes in (16, 1), (1, 16):
        summary = (
            ExtractiveWriter(replace(cap, tokens=100))
            .write(list(map(Abstract.as_child, children, sizes)))
            .summary
        )
        counts = summary.count("Alpha"), summary.count("Beta")
        assert counts[sizes.index(16)] > 2 * counts[sizes.index(1)]


def test_no_keyword_is_an_opaque_id_a_part_of_a_url_or_markup(write):
    noise = "U0BMYT2FL pasted <https://example.com/d/zwYV11a|zwYV11a> and <b>X-200</b> for the valve order."
    keywords = " ".join(write(noise, f"Again {noise}", f"Later {noise}").keywords)
    assert "valve order" in keywords
    assert not any(part in keywords for part in ("U0BM", "zwYV", "http", "example", "<"))


def test_boilerplate_is_said_once(write):
    footer = "This message is confidential and meant for its named recipient alone."
    assert write(*[f"{text} {footer}" for text in PUMPS]).summary.count("confidential") <= 1


def test_a_transcript_keeps_its_speakers_and_loses_its_noise(write):
    abstract = write(
        "Ana Reis: Okay . Um , so the the remote control needs a {vocalsound} soft green rubber case .",
        "Tom: Mm-hmm .\nTom: A rubber case makes the remote control cost , uh , twelve Euros .",
    )
    assert abstract.summary.splitlines() == [
        "Ana Reis: so the remote control needs a soft green rubber case.",
        "Tom: A rubber case makes the remote control cost, twelve Euros.",
    ]
    assert set(abstract.keywords[:2]) == {"remote control", "rubber case"}


def test_written_text_is_quoted_as_it_is(write):
    text = "Example: the gateway sends {token} and [name] to port 80 80 times per minute."
    assert write(text).summary == text


CHINESE = ("华沙的证券交易所成立于1817年。它在战争期间关闭。", "上海的证券交易所是亚洲最大的之一。")
JAPANESE = ("東京タワーは港区にある電波塔である。", "スカイツリーは墨田区の電波塔で、高さは634メートルだ。")
PORTUGUESE = (
    "As despesas de viagem são pagas pelo Departamento Financeiro em até quinze dias.",
    "O gestor envia ao Departamento Financeiro as notas que não foram pagas no prazo.",
)


@pytest.mark.parametrize(
    ("texts", "shared"),
    [(CHINESE, "证券交易所"), (JAPANESE, "電波塔"), (PORTUGUESE, "Departamento Financeiro")],
)
def test_other_languages_get_whole_sentences_and_their_shared_phrase(write, texts, shared):
    abstract = write(*texts)
    assert abstract.keywords[0] == shared
    assert all(line in " ".join(texts) and line[-1] in ".。" for line in abstract.summary.splitlines())


def test_a_node_of_mixed_languages_speaks_each(write):
    summary = write(CHINESE[0], JAPANESE[0], PORTUGUESE[0], PUMPS[1]).summary
    assert all(word in summary for word in ("证券交易所", "電波塔", "despesas", "Kestrel"))


SCRAPS = [
    "Name: ",
    "\n",
    " ",
    ". ",
    "word ",
    "Zoë ",
    "<think>",
    "[SEP]",
    "中文。",
    "😀",
    "; ",
    "(",
    "- ",
    "x" * 300,
]


@settings(max_examples=150)
@given(
    st.lists(st.lists(st.sampled_from(SCRAPS) | st.text(max_size=8), max_size=60).map("".join), max_size=4),
    st.integers(12, 198),
)
def test_any_text_gets_an_abstract_within_the_cap(cap, chunks, texts, tokens):
    abstract = ExtractiveWriter(replace(cap, tokens=tokens)).write(chunks(*filter(str.strip, texts), "?"))
    assert abstract.summary.strip()
    assert abstract.tokens == cap.count(abstract.text) <= tokens


def test_every_process_writes_the_same_abstract():
    program = f"""
from tokenizers import Tokenizer, models, pre_tokenizers
from psirag_ops.abstract.extractive import Cap, Child, ExtractiveWriter
tokenizer = Tokenizer(models.WordLevel({{"?": 0}}, "?"))
tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
children = [Child(text, 40) for text in {PUMPS + PORTUGUESE + CHINESE!a}]
print(ascii(ExtractiveWriter(Cap(tokenizer, 70)).write(children)))
"""
    outputs = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1
