"""The explorer in real Chromium."""

import re

import pytest

from tests.support.browser import drawn, shows, submit
from tests.support.corpus import sample_documents
from tests.support.serving import PUBLIC_KEY, SECRET, STAFF_KEY, two_rounds, until

pytestmark = [pytest.mark.services, pytest.mark.usefixtures("arrow_checks")]


def test_a_hit_is_pinned_on_the_map_and_its_pin_opens_the_passage(visit, open_client):
    page = visit(open_client)
    submit(page, "code9x", mode="bm25")
    shows(page, "#results .card", "d9")
    until(lambda: page.evaluate("window.drawn.at(-1)?.[0]") == "1")
    x, y = drawn(page)["1"]
    page.click("#map", position={"x": x, "y": y})
    shows(page, "#node .passage", "has code9x")
    shows(page, "#node .facts", "2009")


def test_a_linked_hit_says_how_it_was_reached(visit, build, serve):
    linked = [
        {"id": "a", "title": "Valve X-200", "text": "The valve X-200 is supplied by Halvorsen Marine."},
        {"id": "b", "title": "Halvorsen Marine", "text": "Ingrid Aune founded the firm in Bergen."},
    ]
    page = visit(serve(build(sample_documents(60) + linked)))
    submit(page, "Who founded the supplier of the valve X-200?")
    shows(page, "#results .via.linked", "Halvorsen Marine")


def test_the_map_loads_only_what_it_has_room_for(visit, build, serve):
    corpus = build(sample_documents(800))
    page = visit(serve(corpus))
    page.set_viewport_size({"width": 900, "height": 400})
    page.reload()
    page.requested.clear()
    until(lambda: drawn(page))
    before = len(page.requested)
    assert before < sum(node.layer > 0 for node in corpus.nodes()) / 2
    for _ in range(4):
        page.click("#zoom-in")
    until(lambda: drawn(page) and len(page.requested) > before)


def test_the_keyboard_reaches_a_chunk_and_comes_back(visit, guarded, serve):
    page = visit(serve(guarded, ["hr"]))
    until(lambda: drawn(page))
    for depth in range(guarded.nodes()[-1].layer + 1):
        page.press("#map", "Enter")
        page.locator("#trail button").nth(depth + 1).wait_for()
        page.wait_for_selector("#busy", state="hidden")
        if "Characters" in page.inner_text("#node"):
            break
    shows(page, "#node", "Characters")
    chunk = page.inner_text("#trail")
    moved = set()
    for key in ("ArrowRight", "ArrowDown", "ArrowLeft", "ArrowUp"):
        page.press("#map", key)
        moved.add(page.inner_text("#trail"))
    assert moved - {chunk}
    page.press("#map", "Escape")
    shows(page, "#node", "Abstract of")
    page.press("#map", "/")
    assert page.evaluate("document.activeElement.id") == "query"


def test_markup_in_a_document_is_shown_as_text(visit, build, serve):
    markup = '<img src="x" onerror="document.title=1"><script>document.title=1</script>'
    page = visit(serve(build([{"id": markup, "title": markup, "text": f"pump {markup}", markup: markup}])))
    submit(page, "pump")
    page.click("#results .card")
    shows(page, "#node .passage", markup)
    assert page.locator("main img, main script").count() == 0
    assert page.title() == "Ψ-RAG explorer"


def test_a_key_decides_what_is_shown(visit, keyed_client):
    page = visit(keyed_client)

    def enter(key):
        page.fill("#key", key)
        with page.expect_navigation():
            page.press("#key", "Enter")

    enter("not-one-of-the-keys")
    shows(page, "#key-reason", "not one of the server's")
    enter(STAFF_KEY)
    submit(page, SECRET, mode="bm25")
    shows(page, "#results .card", SECRET)
    page.click("#key-button")
    enter(PUBLIC_KEY)
    submit(page, SECRET, mode="bm25")
    shows(page, "#results", "Nothing that you may read")
    until(lambda: drawn(page))
    assert SECRET not in page.text_content("main") + "".join(drawn(page))


def test_the_agents_steps_answer_and_citations_are_shown(visit, guarded, serve, scripted):
    page = visit(serve(guarded, llm=scripted(two_rounds).llm))
    submit(page, "What has code1x?", "Ask")
    shows(page, "#results .answer", "the <b>pump</b>")
    steps = page.locator(".steps li > p").all_inner_texts()
    assert steps == ["Searched What has code1x?", "Noted One more.", "Searched code2x", "Noted Found it."]
    page.click("#results .card")
    shows(page, "#node .passage", re.compile(r"\w"))


def test_the_page_moves_to_a_new_version_and_shows_what_it_cost(visit, build, serve):
    corpus = build(sample_documents(30))
    page = visit(serve(corpus))
    shows(page, "#totals", "Version 1 · 30 documents")
    corpus.refresh(sample_documents(32))
    submit(page, "code31x", mode="bm25")
    shows(page, "#totals", "Version 2 · 32 documents")
    shows(page, "#results .card", "d31")
    page.click("#tab-versions")
    newest = page.locator("#versions .card").first.inner_text()
    assert all(part in newest for part in ("Version 2", "live", "2 added", "Reused"))


def test_it_fits_a_phone_and_has_two_themes(visit, open_client):
    page = visit(open_client)
    page.set_viewport_size({"width": 360, "height": 700})
    submit(page, "pump")
    shows(page, "#results .card", "pump")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.click("#theme")
    page.reload()
    assert page.evaluate(background) != light
