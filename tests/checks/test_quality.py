import pytest

from psirag_ops.abstract.grounding import mentions, unsupported
from psirag_ops.pipeline.checks import Quality, quality


@pytest.mark.parametrize(
    ("summary", "child", "lacking"),
    [
        ("The plant in Porto opened in 1998.", "Porto's plant dates from 1998", set()),
        ("The plant in Braga opened in 1999.", "Porto's plant dates from 1998", {"braga", "1999"}),
        ("These sold 1,200 units. However, NASA paid 3.5.", "sold 1200 units for 35", {"nasa", "3.5"}),
        ("IBM hired Jose.", "ibm hired José", set()),
        ("He met Al.", "He also met them", {"al"}),
        ("丰田在2019年收购了Acme。", "丰田在2018年收购了Acme公司", {"2019"}),
    ],
)
def test_names_and_numbers_that_the_children_lack(summary, child, lacking):
    assert unsupported(mentions(summary), [child]) == lacking


def test_an_abstract_is_compared_with_its_own_children(rows, run_of):
    rows.abstracts[0]["text"] = "It is about Ada and Babbage in 1815."  # invents one of three
    rows.abstracts[2]["text"] = "It is about Babbage."  # which its child x supplies
    run = run_of(rows)
    assert quality(run) == Quality(layers=(5, 2, 1), sampled=3, mentions=6, unsupported=1)
    report = (run.folder / "checks").read("report.md").decode()
    assert "| 1 | 2 |" in report
    assert "16.7%" in report


def test_a_corpus_without_abstracts_has_nothing_unsupported(rows, run_of):
    rows.tree = rows.abstracts = []
    found = quality(run_of(rows))
    assert (found.layers, found.sampled, found.unsupported_share) == ((5,), 0, 0)
