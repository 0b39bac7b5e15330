import pytest

from psirag_ops import Index
from psirag_ops.embed.probes import PROBES
from psirag_ops.pipeline.choose_encoder import default_model
from psirag_ops.settings.embed import ENGLISH_MODEL, MULTILINGUAL_MODEL

ENGLISH = PROBES[:10]  # with code, a table and figures
OTHERS = [
    "Die Lieferung verzögert sich um zwei Wochen, weil das Werk in Görlitz nicht arbeitet.",
    "La livraison est retardée de deux semaines parce que l'usine de Lille est fermée pour les travaux.",
    "A entrega vai atrasar duas semanas porque a fábrica não está a trabalhar desde que houve uma greve.",
    "Поставка задерживается на две недели.",
    "由于工厂停工，X-200 的交货将推迟两周。",
    "การจัดส่งล่าช้าสองสัปดาห์",
]


@pytest.mark.parametrize("text", OTHERS)
def test_another_language_takes_the_multilingual_encoder_even_as_a_minority(text):
    assert default_model([text]) == MULTILINGUAL_MODEL
    assert default_model([text] * 10 + ENGLISH) == MULTILINGUAL_MODEL
    assert default_model([" ".join(ENGLISH) + f" {text}" * 100]) == MULTILINGUAL_MODEL


@pytest.mark.parametrize(
    "sample",
    [[], ["", "12,5; 13,0"], ENGLISH, ENGLISH * 10 + OTHERS, ["Li Bai (李白) was born in the year 701."]],
)
def test_english_with_code_figures_or_a_few_foreign_words_does_not(sample):
    assert default_model(sample) == ENGLISH_MODEL


def test_an_index_with_no_setting_answers_in_chinese_and_keeps_its_encoder(build):
    texts = [
        "这台水泵每两千小时需要更换一次密封圈。",
        "员工每年享有二十八天带薪休假。",
        "公司去年在上海开设了电池工厂。",
    ]
    corpus = build(embed={})
    corpus.refresh([{"id": str(number), "text": text} for number, text in enumerate(texts)])
    english = [{"id": f"e{number}", "text": f"{number}. {PROBES[-1][:500]}"} for number in range(8)]
    corpus.refresh([{"id": "1", "text": texts[1]}, {"id": "2", "text": texts[2]}, *english])
    with Index.from_settings(corpus.settings()) as index:
        assert index.status().manifest.encoder.model == MULTILINGUAL_MODEL
        assert index.search("我可以请多久的年假？", mode="dense")[0].document_id == "1"
