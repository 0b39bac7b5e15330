"""What the explorer keeps and drops: on the embedded store, and on the servers behind a proxy's prefix."""

import re

import pytest

from tests.support.browser import drawn, shows, submit
from tests.support.corpus import sample_documents
from tests.support.scripted import HANG
from tests.support.serving import KEYS, STAFF_KEY, two_rounds, until

pytestmark = [pytest.mark.services, pytest.mark.usefixtures("arrow_checks")]

PARTS = ["Seals", "Bearings", "Motors", "Alarms"]
MANUAL = "\n\n".join(
    f"## {part}\n\n{f'Check the {part.lower()} daily. ' * (15 + 6 * n)}" for n, part in enumerate(PARTS)
)
RECORDS = [
    *(record | {"year": 2000 + number} for number, record in enumerate(sample_documents(150))),
    {"id": "manual", "title": "Manual", "text": MANUAL},
    {"id": "late", "title": "L" * 250, "text": f"{'Nothing much here. ' * 20}The flywheel was wobbling."},
    {"id": "arabic", "title": "سياسة السفر للموظفين 2026", "text": "تُدفع تكاليف الفندق عند السفر."},
]
POLL = "document.dispatchEvent(new Event('visibilitychange'))"


@pytest.fixture(scope="module", params=["embedded", "proxied servers"])
def new_corpus(request, build):
    """`new_corpus(records)`; its `prefix` is for `serve`."""
    names = []

    def new_corpus(records, **settings):
        if request.param != "embedded":
            servers = request.getfixturevalue("servers")
            names.append(servers.corpus())
            settings |= servers.settings(names[-1].__enter__())
        corpus = build(records, **settings)
        corpus.prefix = "" if request.param == "embedded" else "/tools/rag"
        return corpus

    yield new_corpus
    for name in names:
        name.__exit__(None, None, None)


@pytest.fixture(scope="module")
def corpus(new_corpus):
    return new_corpus(RECORDS)


@pytest.fixture
def opened(visit, serve):
    return lambda corpus, **settings: visit(serve(corpus, prefix=corpus.prefix, **settings))


def test_a_search_and_a_node_survive_reload_and_back(opened, corpus):
    page = opened(corpus)
    submit(page, "code9x", mode="bm25")
    page.click("#results .card")
    shows(page, "#node .passage", "code9x")
    page.reload()
    shows(page, "#node .passage", "code9x")
    assert (page.input_value("#query"), page.input_value("#mode")) == ("code9x", "bm25")
    submit(page, "code8x")
    shows(page, "#results .card", "d8")
    page.go_back()
    shows(page, "#node .passage", "code9x")
    assert page.input_value("#query") == "code9x"


def test_a_search_has_more_hits_filters_marks_and_follows_the_mode(opened, corpus):
    page = opened(corpus)
    submit(page, "pump", mode="bm25")
    page.get_by_role("button", name="More hits").click()
    page.locator("#results .card").nth(9).wait_for()
    page.select_option("#mode", "dense")
    shows(page, "#results", "5 hits by dense")
    page.fill("#where", "year>=2148")
    submit(page, "pump")
    shows(page, "#results", "2 hits")
    page.fill("#where", "")
    submit(page, "wobble of flywheels", mode="bm25")
    shows(page, "#results mark", "flywheel")
    submit(page, "bearings")
    shows(page, "#results .card .muted", "manual › Bearings")


def test_a_long_document_is_read_in_order(opened, corpus):
    page = opened(corpus)
    submit(page, "seals daily", mode="bm25")
    page.click("#results .card")
    for number, part in enumerate(PARTS, 1):
        shows(page, "#node", f"Part {number} of 4")
        shows(page, "#node .passage", part)
        if part != PARTS[-1]:
            page.get_by_role("button", name="Next").click()
    page.locator("#trail button").nth(-2).click()
    shows(page, "#node", "Beneath it")
    assert page.locator("#node .card strong").all_inner_texts() == ["Manual", *PARTS[1:]]


def test_questions_make_a_conversation_that_can_be_stopped(opened, corpus, scripted):
    server = scripted(lambda call: HANG if "forever" in call.prompt else two_rounds(call))
    page = opened(corpus, llm=server.llm)
    for number, question in enumerate(["What has code1x?", "Where was she born?"]):
        submit(page, question, "Ask")
        page.locator("#results .answer").nth(number).wait_for()
    assert any(
        "Where was she born?" in call.prompt and "Conversation:" in call.prompt for call in server.calls
    )
    submit(page, "And forever?", "Ask")
    page.wait_for_selector("#busy")
    page.click("#stop")
    shows(page, "#results", "No answer came")
    assert page.locator("#results .answer").count() == 2


def test_an_outage_shows_no_old_hits_and_the_search_is_tried_again(opened, corpus):
    page = opened(corpus)
    submit(page, "code9x", mode="bm25")
    shows(page, "#results .card", "d9")
    drawn(page)
    page.route("**", lambda route: route.abort())
    submit(page, "code8x")
    shows(page, "#notice", "did not answer")
    assert page.locator("#results .card").count() == 0
    page.unroute("**")
    page.evaluate(POLL)
    shows(page, "#results .card", "d8")
    page.wait_for_selector("#notice", state="hidden")


def test_a_publish_keeps_the_place_and_the_typing_and_drops_what_was_read(opened, new_corpus, scripted):
    from psirag_ops.pipeline.rollback import roll_back

    corpus = new_corpus(records := sample_documents(30))
    page = opened(corpus, llm=scripted(two_rounds).llm)
    submit(page, "What has code1x?", "Ask")
    shows(page, "#results .card", "code1x")
    drawn(page)
    page.goto(f"{page.url}#node={next(node.id for node in corpus.nodes() if 'code7x' in node.text)}")
    shows(page, "#node .passage", "code7x")
    page.fill("#query", "half-ty")
    corpus.refresh(
        [records[0], records[1] | {"readers": ["hr"]}, *records[2:], {"id": "new", "text": "Rain."}]
    )
    page.evaluate(POLL)
    shows(page, "#news", "version 2")
    shows(page, "#node .passage", "code7x")
    assert page.input_value("#query") == "half-ty"
    assert "code1x" not in page.text_content("main")
    assert not any(url.endswith("/search") for url in page.requested)

    roll_back(corpus.settings())
    page.evaluate(POLL)
    page.click("#tab-versions")
    shows(
        page, "#versions .card", re.compile("from version 2.*1 deleted.*new is not in the version", re.DOTALL)
    )


def test_on_a_phone_every_tile_opens_and_turning_it_keeps_the_place(opened, corpus):
    page = opened(corpus)
    page.set_viewport_size({"width": 390, "height": 720})
    page.reload()
    until(lambda: drawn(page))
    page.click("#tab-node")
    for number in range(page.locator("#node .card").count()):
        page.locator("#node .card").nth(number).tap()
        shows(page, "#node", "Beneath it")
        drawn(page)
        children = page.locator("#node .card strong").all_inner_texts()
        for size in (720, 390), (390, 720):
            page.set_viewport_size({"width": size[0], "height": size[1]})
            until(
                lambda names=children: (
                    {name.split()[0][:3] for name in names} & {text[:3] for text in drawn(page)}
                )
            )
        assert page.evaluate("[...trail.children].every((step) => step.scrollWidth <= step.clientWidth)")
        page.locator("#trail button").first.tap()
        page.wait_for_selector("#node h2:text('Everything')")
    assert number > 5


def test_the_breadcrumb_follows_the_wheel(opened, corpus):
    page = opened(corpus)
    until(lambda: drawn(page))
    page.hover("#map", position={"x": 60, "y": 60})
    page.mouse.wheel(0, -900)
    page.locator("#trail button").nth(1).wait_for()
    page.mouse.wheel(0, 2000)
    page.locator("#trail button").nth(1).wait_for(state="detached")


def test_titles_are_marked_when_cut_and_keep_their_direction(opened, corpus):
    page = opened(corpus)
    submit(page, "flywheel", mode="bm25")
    page.click("#results .card")
    shows(page, "#node h2", re.compile("^L+…$"))
    shows(page, "#node .facts", "L" * 250)
    submit(page, "الفندق")
    page.click("#results .card")
    shows(page, "#trail button:dir(rtl)", "سياسة")


def test_the_key_dialog_can_be_cancelled_and_signs_out(opened, corpus):
    page = opened(corpus, serve={"keys": KEYS})
    page.fill("#key", STAFF_KEY)
    page.press("#key", "Enter")
    shows(page, "#totals", "reading as hr")
    page.click("#key-button")
    page.click("#key-cancel")
    page.click("#key-button")
    page.click("#key-forget")
    shows(page, "#key-reason", "needs a key")
