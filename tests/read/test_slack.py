"""A Slack export, as a folder and as its zip."""

import io
import json
import zipfile

import pytest

NOON = 1772452800  # 2 March 2026, UTC
DAY = 86400


def said(user, seconds, text, **more):
    return {"type": "message", "user": user, "ts": f"{NOON + seconds}.000100", "text": text} | more


THREAD = f"{NOON}.000100"
EXPORT = {
    "users.json": [
        {"id": "U1", "real_name": "Ana"},
        {"id": "U2", "name": "bo", "profile": {"real_name": "Bo"}},
    ],
    "channels.json": [{"id": "C1", "name": "général"}],
    "groups.json": [{"id": "G1", "name": "board", "members": ["U1"]}],
    "dms.json": [{"id": "D1", "members": ["U1", "U2"]}],
    "général/2026-03-02.json": [
        said("U1", 0, "<@U2> is 3 &lt; 4 in <#C1>? <https://example.com/a|Docs>", thread_ts=THREAD),
        said("U2", 10, "<@U2> has joined the channel", subtype="channel_join"),
        said("U2", 20, "Lunch?"),
        said("U1", 30, "At one.", files=[{"name": "menu.pdf"}]),
        said("U1", 40, "Withdrawn words", subtype="message_deleted"),
        said(
            None, 20_000, "", username="Monitor", attachments=[{"title": "Pump", "text": "Pressure is low"}]
        ),
    ],
    "général/2026-03-03.json": [said("U2", DAY, "It is.", thread_ts=THREAD)],
    "board/2026-03-02.json": [said("U1", 0, "The merger is on.")],
    "board/canvas.json": [{"text": "Merger notes."}],
    "D1/2026-03-02.json": [said("U2", 0, "I am leaving.")],
    "unlisted/2026-03-02.json": [said("U2", 0, "In no list.")],
}


@pytest.fixture(params=["", "slack/", "slack.zip/"])
def export(request, files):
    """Writes an export, and gives the path above its channels."""

    def write(parts=EXPORT):
        texts = {
            name: value if isinstance(value, str) else json.dumps(value) for name, value in parts.items()
        }
        if request.param != "slack.zip/":
            for name, text in texts.items():
                files.write(request.param + name, text)
            return request.param
        with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
            for name, text in texts.items():
                archive.writestr(name, text)
        files.write("slack.zip", data.getvalue())
        return request.param

    return write


def test_threads_and_conversations_are_documents(files, export):
    above = export()
    found = files.scan()
    assert list(found.column("text").values()) == [
        "2026-03-02\nAna: @Bo is 3 < 4 in #général? Docs (https://example.com/a)\n\n2026-03-03\nBo: It is.\n",
        "2026-03-02\nBo: Lunch?\n\nAna: At one.\n[file: menu.pdf]\n",
        "2026-03-02\nMonitor: Pump\nPressure is low\n",
    ]
    thread = found.documents[f"général/{THREAD}"]
    assert (thread.title, thread.source) == ("#général", f"{above}général/*.json")
    assert thread.metadata == {
        "channel": "général",
        "people": ["Ana", "Bo"],
        "date": "2026-03-02T12:00:00+00:00",
        "thread": THREAD,
    }
    assert list(found.skipped) == [above + name for name in ("D1", "board", "unlisted")]


def test_private_talk_needs_readers_of_its_own(files, export):
    above = export()
    for everything in ({"*": ["staff"]}, {"*.json": ["staff"]}, {"board/": ["board"], "*": ["staff"]}):
        assert {d.metadata["channel"] for d in files.scan(readers=everything).documents.values()} == {
            "général"
        }
    found = files.scan(readers={"*": ["staff"], "board/": ["board"], f"/{above}D1/": ["ana", "bo"]})
    assert found.documents[f"board/{THREAD}"].readers == ["board"]
    direct = found.documents[f"D1/{THREAD}"]
    assert (direct.title, direct.readers) == ("Messages between Ana, Bo", ["ana", "bo"])


def test_a_new_name_reaches_unchanged_days(files, export):
    export()
    files.scan()
    export(EXPORT | {"users.json": [{"id": "U1", "real_name": "Ana Lee"}]})
    assert files.scan().documents[f"général/{THREAD}"].metadata["people"] == ["Ana Lee", "U2"]


def test_broken_or_excluded_lists_open_nothing(files, export):
    export()
    before = files.scan().column("text")
    assert files.scan(exclude=["channels.json", "dms.json", "groups.json"]).column("text") == before
    export(EXPORT | {"channels.json": "[{"})
    assert files.scan().column("text") == before


def test_a_day_that_is_broken_or_has_other_readers_is_reported(files, export):
    above = export(EXPORT | {"général/2026-03-04.json": "[{"})
    found = files.scan(readers={"2026-03-03.json": ["hr"]})
    assert "It is." not in found.documents[f"général/{THREAD}"].text
    assert {
        f"{above}général/2026-03-03.json",
        f"{above}général/*.json, 2026-03-04.json",
    } < found.skipped.keys()


def test_other_files_named_after_days_are_ordinary_json(files):
    files.write("users.json", json.dumps([{"id": "u", "name": "Ana"}]))
    files.write("logs/2026-03-02.json", json.dumps([{"id": "a", "text": "Started."}]))
    assert list(files.scan().documents) == ["a", "u"]
