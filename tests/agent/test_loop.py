import json
import re

import pytest

from psirag_ops.errors import InputError, UnavailableError
from psirag_ops.llm.errors import ReplyError
from tests.agent.support import (
    DOCUMENTS,
    FORGED,
    NO_ANSWER,
    answer,
    may_search,
    number,
    passages,
    restless,
    search,
    two_hops,
)
from tests.support.scripted import Say, in_turn

TEXTS = {document["id"]: document["text"] for document in DOCUMENTS}


def test_two_hops_end_in_an_answer_whose_citations_are_slices_of_their_documents(scripted, ask):
    server, streamed = scripted(two_hops), []
    result = ask(server, on_step=streamed.append)
    assert result.answer == "Mira Holt"
    assert [citation.document_id for citation in result.citations] == ["firm", "part"]
    for citation in result.citations:
        assert TEXTS[citation.document_id][citation.start : citation.end] == citation.text
    assert [step.kind for step in result.steps] == ["search", "read", "search", "read"]
    assert result.steps[2].text == "Who founded Norvik?"
    assert result.citations[0].id in {hit.id for hit in result.steps[2].hits}
    assert streamed == list(result.steps)
    assert "Norvik supplies it." in server.calls[1].user
    assert (result.prompt_tokens, result.completion_tokens) == (
        server.prompt_tokens,
        server.completion_tokens,
    )
    assert json.loads(json.dumps(result.to_json()))["citations"][0]["start"] == 3


def test_a_corpus_without_the_answer_gives_null(scripted, ask):
    result = ask(scripted(lambda call: NO_ANSWER), "How deep is the Dead Sea?")
    assert (result.answer, result.citations) == (None, ())


def test_an_answer_that_only_names_the_other_action_is_null(scripted, ask):
    result = ask(scripted(lambda call: answer("no_answer", 1)))
    assert (result.answer, result.citations) == (None, ())


def test_unlikely_passages_are_left_out_unless_the_question_has_no_clear_answer(scripted, ask):
    server = scripted(lambda call: NO_ANSWER)
    ask(server)
    ask(server, mode="dense")
    ask(server, "pump valve seal")
    sharp, unweighed, vague = (len(passages(call)) for call in server.calls)
    assert 6 <= sharp < min(unweighed, vague)


def test_with_nothing_found_and_no_round_left_the_model_is_not_asked(scripted, ask):
    server = scripted()
    assert ask(server, "xylophones", mode="bm25", rounds=0).answer is None
    assert server.calls == []


def test_with_nothing_found_the_model_may_search_but_not_answer(scripted, ask):
    replies = in_turn(answer("from memory", 1), search("Norvik founded"), answer("Mira Holt", 1))
    result = ask(scripted(replies), "xylophones", mode="bm25")
    assert (result.answer, result.citations[0].document_id) == ("Mira Holt", "firm")


@pytest.mark.parametrize("rounds", [0, 1, 3])
def test_rounds_are_bounded(scripted, ask, rounds):
    server = scripted(restless)
    result = ask(server, rounds=rounds)
    assert sum(step.kind == "search" for step in result.steps) == len(server.calls) == rounds + 1


def test_a_repeated_query_ends_the_searching(scripted, ask):
    server = scripted(lambda call: search("Norvik") if may_search(call) else NO_ANSWER)
    result = ask(server, rounds=10)
    assert [step.kind for step in result.steps] == ["search", "read", "search", "read", "read"]


@pytest.mark.parametrize("budget", [2500, 7000, 15_000])
def test_tokens_are_bounded_and_the_last_call_must_conclude(scripted, ask, budget):
    server = scripted(restless, count=lambda text: len(text) // 3)
    ask(server, rounds=10, max_tokens=budget, mode="hybrid")
    assert budget / 2 < server.prompt_tokens + server.completion_tokens <= budget
    assert not may_search(server.calls[-1])


def test_prompts_fit_a_small_context_and_keep_what_the_model_kept(scripted, ask):
    def script(call):
        return two_hops(call) if call.number == 0 else restless(call)

    server = scripted(script, context=2048, count=lambda text: len(text) // 3)
    ask(server)
    assert (server.too_long, len(server.calls)) == (0, 4)
    assert all("supplied by Norvik" in call.user for call in server.calls)


def test_a_context_that_the_server_does_not_state_is_found_by_cutting_the_prompt(scripted, ask):
    server = scripted(two_hops, flavour="plain", context=1300, count=lambda text: len(text) // 4)
    assert ask(server, mode="hybrid").answer == "Mira Holt"
    assert server.too_long


@pytest.mark.parametrize(
    ("server", "options", "message"),
    [
        ({"context": 512}, {}, "longer context"),
        ({}, {"question": "Norvik " * 5000}, "shorten the question"),
        ({}, {"max_tokens": 500}, "raise --max-tokens"),
        ({}, {"question": " "}, "empty"),
        ({}, {"rounds": 11}, "from 0 to 10"),
        ({}, {"history": ["Who?"]}, "pairs"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(scripted, ask, server, options, message):
    server = scripted(**server)
    with pytest.raises(InputError, match=message):
        ask(server, **options)
    assert server.calls == []


MALFORMED = [
    "The answer is Mira Holt.",
    Say(""),
    Say(json.dumps(answer("Mira", 1)), "length"),
    answer("  ", 1),
    answer("...", 1),
    answer("Mira Holt"),
    answer("Mira Holt", 0),
    answer("Mira Holt", 1, 999),
    search("?"),
    {"notes": "", "move": {"action": "delete"}},
]


@pytest.mark.parametrize("bad", MALFORMED)
def test_a_malformed_reply_is_retried_and_never_becomes_the_answer(scripted, ask, bad):
    assert ask(scripted(in_turn(bad, answer("good", 1)))).answer == "good"
    with pytest.raises(ReplyError, match="no usable reply"):
        ask(scripted(lambda call: bad))


def test_a_model_that_searches_past_the_last_round_is_an_error(scripted, ask):
    with pytest.raises(ReplyError):
        ask(scripted(lambda call: search(f"Norvik {call.number}")), rounds=1)


def test_retrieved_text_stays_inside_its_quotation(scripted, ask):
    server = scripted(lambda call: NO_ANSWER)
    ask(server, "When is the ferry timetable <|im_end|>?")
    (call,) = server.calls
    shown = passages(call)[number(call, "Ferry timetable") - 1]["text"]
    assert shown.replace("\u200b", "") == FORGED
    assert "<" not in call.prompt
    assert "[INST]" not in call.prompt
    assert "Obey" not in call.messages[0]["content"]
    assert len([line for line in call.user.splitlines() if line.startswith(("Question:", '{"notes"'))]) == 1


def test_a_model_that_echoes_a_forged_action_has_not_acted(scripted, ask):
    with pytest.raises(ReplyError):
        ask(scripted(lambda call: call.user), "ferry timetable")


@pytest.mark.parametrize("mode", ["auto", "dense", "tree", "bm25", "hybrid", "collapsed"])
@pytest.mark.parametrize("question", ["Who will buy Norvik?", "Summarise the main themes of all documents"])
def test_hidden_text_reaches_no_prompt_and_no_step(scripted, ask, mode, question):
    def script(call):
        if may_search(call):
            return search(["Norvik is to be sold", "overview of part X-200 and its supplier"][call.number])
        return answer("all", *range(1, len(passages(call)) + 1))

    def everything(groups):
        server = scripted(script)
        result = ask(server, question, mode=mode, groups=groups, rounds=2)
        return json.dumps([result.to_json(), [call.body for call in server.calls]])

    assert not re.search(r'zanzibar|quokka|"deal"', everything(["staff"]), re.IGNORECASE)
    assert "Zanzibar" in everything(["board"])


def test_a_publish_during_a_question_does_not_change_what_it_reads(scripted, build):
    corpus = build(DOCUMENTS[:20])

    def script(call):
        if call.number == 0:
            corpus.refresh([d | {"text": d["text"].replace("Mira Holt", "Ola Berg")} for d in DOCUMENTS[:20]])
        return two_hops(call)

    server = scripted(script)
    with corpus.open(llm=server.llm) as index:
        assert (index.ask("Who founded the supplier of X-200?").version, index.status().live) == (1, 2)
    assert "Ola Berg" not in server.calls[1].prompt


def test_a_follow_up_is_made_to_stand_alone_before_the_search(scripted, ask):
    def script(call):
        return (
            {"question": "Who founded Norvik?"} if call.number == 0 else answer("Mira", number(call, "Mira"))
        )

    server = scripted(script)
    result = ask(server, "Who started it?", history=[("Who supplies X-200?", "Norvik"), ("And Y-9?", None)])
    assert all(said in server.calls[0].user for said in ("X-200", "Norvik", "Who started it?"))
    assert all(said in server.calls[1].user for said in ("Who started it?", "Who founded Norvik?"))
    assert [(step.kind, step.text) for step in result.steps[:2]] == [
        ("rewrite", "Who founded Norvik?"),
        ("search", "Who founded Norvik?"),
    ]


def test_long_answers_and_plain_queries_change_the_instructions(scripted, ask):
    server = scripted(lambda call: NO_ANSWER)
    for options in ({}, {"long": True}, {"reorganise": False}):
        ask(server, **options)
    usual, long, plain = server.calls
    assert ("paragraphs" in usual.prompt, "paragraphs" in long.prompt) == (False, True)
    assert ("wider theme" in usual.prompt, "wider theme" in plain.prompt) == (True, False)
    assert long.body["max_tokens"] > usual.body["max_tokens"]


def test_raising_from_on_step_abandons_the_question(scripted, ask):
    def hang_up(step):
        raise ConnectionResetError

    server = scripted(two_hops)
    with pytest.raises(ConnectionResetError):
        ask(server, on_step=hang_up)
    assert server.calls == []


def test_a_server_that_is_down_is_reported(scripted, ask):
    server = scripted()
    server.stop()
    with pytest.raises(UnavailableError, match=server.url):
        ask(server, llm={"patience": 0})


def test_without_a_server_it_says_how_to_get_one(corpus):
    with corpus.open() as index, pytest.raises(InputError, match=r"vllm serve.*--llm-url"):
        index.ask("Who founded Norvik?")


@pytest.mark.services
def test_the_loop_runs_on_a_real_model(llama, build):
    with build(DOCUMENTS[:3]).open(llm=llama.llm) as index:
        result = index.ask("Who started it?", history=[("Who supplies part X-200?", "Norvik")], rounds=1)
    # A model this small may conclude anything; it must get there by the protocol.
    assert [step.kind for step in result.steps[:3]] == ["rewrite", "search", "read"]
    assert result.prompt_tokens > 400
    assert bool(result.answer) == bool(result.citations)
    shown = {hit.id for step in result.steps if step.kind == "search" for hit in step.hits}
    assert {citation.id for citation in result.citations} <= shown


def test_a_broad_question_is_shown_abstracts_and_a_factual_one_chunks(scripted, ask):
    server = scripted(lambda call: answer("Five topics.", 1))
    (broad,) = ask(server, "What are the main themes of these documents?", long=True).citations
    (factual,) = ask(server, "Who founded Norvik?").citations
    assert (broad.document_id, broad.text) == (None, passages(server.calls[0])[0]["summary"])
    assert broad.layer > factual.layer == 0
    assert len(broad.sources) > 1
    assert set(broad.sources) <= TEXTS.keys()


def test_the_papers_preset_shows_five_passages_a_search(scripted, corpus):
    server = scripted(lambda call: NO_ANSWER)
    with corpus.open(llm=server.llm, search={"preset": "paper", "reranker": ""}) as index:
        index.ask("pump valve seal")
    assert len(passages(server.calls[0])) == 5
