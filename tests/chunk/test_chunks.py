import random
from functools import cache
from types import SimpleNamespace

import pyarrow as pa
import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from psirag_ops.chunk import chunk_documents
from psirag_ops.chunk.count import counter_for
from psirag_ops.errors import InputError
from psirag_ops.keys import digest
from psirag_ops.tables import TEXTS

WORD_PIECE = "sentence-transformers/all-MiniLM-L6-v2"
BYTE_PAIRS = "ibm-granite/granite-embedding-small-english-r2"
UNIGRAM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
WORDS = ["pump", "valve", "pressure", "the", "of", "gasket", "flows", "inspected", "north", "station"]


@cache
def tokenizer(model):
    loaded = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    loaded.no_padding()
    loaded.no_truncation()
    return loaded


def chunks(text, title="", *, pages=None, model=WORD_PIECE, prompt="passage: ", most=64):
    """Also checks what holds for every document."""
    table = pa.Table.from_pylist([{"key": "k", "title": title, "text": text, "pages": pages}], TEXTS)
    rows = [
        SimpleNamespace(**row) for row in chunk_documents(table, tokenizer(model), prompt, most).to_pylist()
    ]
    end = 0
    for row in rows:
        row.passage = text[row.start : row.end]
        assert end <= row.start < row.end
        assert not text[end : row.start].strip()
        header = row.text.removesuffix(row.passage)
        assert header == "" or (header.endswith("\n") and header.count("\n") == 1)
        assert row.tokens == len(tokenizer(model).encode(prompt + row.text)) <= most
        assert row.text_key == digest(row.text)
        end = row.end
    assert not text[end:].strip()
    return rows


def sentences(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randint(5, 14))).capitalize() + "." for _ in range(count)]


def test_a_passage_that_fits_stays_whole():
    assert [c.text for c in chunks("One.\n\nTwo.", "A title")] == ["A title\nOne.\n\nTwo."]
    assert [c.text for c in chunks("One.\n")] == ["One."]
    assert chunks(" \n") == []


FRAGMENTS = [
    "# ",
    "## Part\n",
    "```\n",
    "\n",
    "\r\n",
    "\n\n",
    "| a | b |\n|---|---|\n",
    "| 1 | 2 |\n",
    "===\n",
]
FRAGMENTS += [
    "---\n",
    "k: v\n",
    "Word. ",
    "x" * 150,
    "漢字。",
    "👩‍👩‍👧",
    "<|endoftext|>",
    "[SEP]",
    " " * 90,
    "ﷺ",
]


@pytest.mark.parametrize("model", [WORD_PIECE, BYTE_PAIRS, UNIGRAM])
@settings(max_examples=60)
@given(
    parts=st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=20), min_size=10, max_size=80),
    title=st.sampled_from(["", "Two\nlines", "long title " * 500, "題" * 500]),
    most=st.integers(32, 90),
)
def test_any_text_is_covered_by_exact_slices_under_the_cap(model, parts, title, most):
    text = "".join(parts)
    assert bool(chunks(text, title, model=model, most=most)) == bool(text.strip())


def test_headings_cut_and_are_embedded_but_not_those_in_code():
    first, second, third = (" ".join(sentences(2, seed)) for seed in range(3))
    code = "```sh\n# a comment\n\nls\n```"
    text = (
        f"# Manual\n\n## Pumps\n\n{first}\n\n### Seals ###\n{code}\n\n{second}\n\nValves\n------\n{third}\n"
    )
    found = chunks(text, "Manual")
    assert [c.section for c in found] == ["Manual > Pumps", "Manual > Pumps > Seals", "Manual > Valves"]
    assert found[1].text == f"Manual > Pumps > Seals\n### Seals ###\n{code}\n\n{second}"


@pytest.mark.parametrize(
    ("units", "separator"),
    [
        (sentences(60), " "),
        ([" ".join(sentences(2, seed)) for seed in range(30)], "\n\n"),
        ([f"第{n}号水泵的压力很高，需要检查。" for n in range(40)], ""),
    ],
)
def test_cuts_fall_between_paragraphs_and_sentences(units, separator):
    found = chunks(separator.join(units))
    assert 5 < len(found) < len(units)
    assert all(any(unit in c.passage for c in found) for unit in units)


def test_every_part_of_a_table_has_its_columns_and_whole_rows():
    rows = [f"| X-{n} | Sold out. Ask again. | {n * 3} |" for n in range(40)]
    found = chunks("| Part | Note | Price |\n|---|---|---|\n" + "\n".join(rows), most=128)
    assert len(found) > 3
    assert all("| Part | Note | Price |" in c.text for c in found)
    assert all(any(row in c.passage for c in found) for row in rows)


def test_a_chunk_has_one_page_and_its_section_carries_over():
    found = chunks("# Intro\nOne.\n\n\n\nThree.", pages=[0, 14, 16])
    assert [(c.page, c.section, c.passage) for c in found] == [
        (1, "Intro", "# Intro\nOne."),
        (3, "Intro", "Three."),
    ]


@pytest.mark.parametrize("shape", ["paragraphs", "one line", "no punctuation", "no spaces"])
def test_an_edit_leaves_distant_chunks_unchanged(shape):
    def cut(units):
        text = ("\n\n" if shape == "paragraphs" else " ").join(units)
        text = text.replace(".", "") if shape.startswith("no") else text
        text = text.replace(" ", "") if shape == "no spaces" else text
        return {c.text for c in chunks(text, model=BYTE_PAIRS)}

    units = sentences(400)
    before = cut(units)
    assert len(before) > 60
    for at in (0, 50, 200, 333):
        assert (
            0
            < len(cut([*units[:at], "A new and fairly long sentence stands here.", *units[at:]]) - before)
            <= 5
        )


@pytest.mark.parametrize("unit", ["a", "word ", ". ", "\n# h", "猫", "|", "`", " " * 999 + "x"])
def test_a_long_monotonous_text_is_bounded_in_characters_too(unit):
    assert max(len(c.text) for c in chunks(unit * (40_000 // len(unit)), most=256)) <= 256 * 16


def test_a_prompt_that_leaves_no_room_is_refused():
    with pytest.raises(InputError, match="document_prompt"):
        chunks("Text.", prompt="word " * 60)


def test_a_running_head_is_no_chunk_by_itself():
    found = chunks("One.\n\nChapter 2: Pumps 14\n## Seals\nTwo.", pages=[0, 6])
    assert [(c.page, c.section) for c in found] == [(1, ""), (2, "Seals")]


@pytest.mark.parametrize("model", [WORD_PIECE, BYTE_PAIRS, UNIGRAM])
@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.sampled_from([*"  \n\t\xa0\u0301\x1f'.,7東", "pump", "s", "[MASK]", "[SEP]", "é"])).map(
        "".join
    )
)
def test_counting_by_words_agrees_with_the_tokenizer(model, text):
    counter = counter_for(tokenizer(model))
    assert counter.count([text])[0] + counter.special == len(tokenizer(model).encode(text))
