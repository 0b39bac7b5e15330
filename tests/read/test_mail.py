"""Mail as .eml, .mbox and .msg."""

import gzip
import struct
from email.message import EmailMessage

import compressed_rtf
import pytest

from tests.support.compound import compound_file

QUESTION = "When does the gate code change?\n\nThe night shift needs to know before the delivery."
QUOTED = "> When does the gate code change?\n>\n> The night shift needs to know\n> before the delivery."
OUTLOOK = f"From: Ana\nSent: Monday, March 2, 2026 9:00 AM\nTo: Bo\nSubject: Gate\n\n{QUESTION}"
REPLIES = {
    "above": f"On Monday.\n\nOn Mon, 2 Mar 2026 at 09:00, Ana <ana@example.com>\nwrote:\n\n{QUOTED}",
    "below": f"Am 02.03.26 um 09:00 schrieb Ana:\n{QUOTED}\n\nOn Monday.",
    "outlook": f"On Monday.\n\n-----Original Message-----\n{OUTLOOK}",
    "outlook on the web": f"On Monday.\n\n________________________________\n{OUTLOOK}",
}


def mail(body, subject="Gate", attach=(), subtype="plain", **headers):
    message = EmailMessage()
    headers = {"From": "Ana Núñez <ana@example.com>", "To": "bo@example.com", "Subject": subject} | headers
    for name, value in headers.items():
        message[name.replace("_", "-")] = value
    message.set_content(body, subtype)
    for name, data in dict(attach).items():
        if isinstance(data, EmailMessage):
            message.add_attachment(data, filename=name)
        else:
            message.add_attachment(data, "application", "octet-stream", filename=name)
    return message


def mailbox(*messages):
    return b"".join(b"From ana@example.com Mon Mar  2 09:00:00 2026\n%s\n" % bytes(m) for m in messages)


def body(document):
    return document.text.partition("\n\n")[2]


def test_people_date_and_thread(files):
    message = mail(
        "On Monday.",
        "Re: Café gate",
        Cc='"Lee, Cy" <cy@example.com>, di@example.com',
        Bcc="boss@example.com",
        Date="Mon, 02 Mar 2026 09:30:00 +0100",
        Message_ID="<3@example.com>",
        References="<1@example.com> <2@example.com>",
    )
    document = files.read("a.eml", bytes(message)).documents["a.eml"]
    assert document.title == "Re: Café gate"
    assert document.text == (
        "From: Ana Núñez <ana@example.com>\nTo: bo@example.com\n"
        "Cc: Lee, Cy <cy@example.com>, di@example.com\nDate: 2026-03-02 09:30\n\nOn Monday."
    )
    assert document.metadata == {
        "from": "ana@example.com",
        "to": ["bo@example.com"],
        "cc": ["cy@example.com", "di@example.com"],
        "people": [
            "Ana Núñez",
            "ana@example.com",
            "bo@example.com",
            "Lee, Cy",
            "cy@example.com",
            "di@example.com",
        ],
        "date": "2026-03-02T09:30:00+01:00",
        "subject": "Re: Café gate",
        "thread": "1@example.com",
        "message_id": "3@example.com",
    }


@pytest.mark.parametrize(
    ("kind", "data", "text"),
    [
        ("text/plain; charset=iso-8859-1", b"5 \x80 caf\xe9", "5 € café"),
        ("text/plain; charset=us-ascii", "café".encode(), "café"),
        ("text/plain; charset=iso-2022-jp", "東京".encode("iso-2022-jp"), "東京"),
        ("text/plain; charset=made-up", b"caf\xe9", "café"),
        ("text/plain; format=flowed", b"one \r\nline\r\ntwo", "one line\ntwo"),
        ("text/html", b"<style>p{}</style><p>10<sup>6</sup> parts</p>", "10⁶ parts"),
        (
            'multipart/alternative; boundary="b"',
            b"--b\n\nSee the HTML.\n--b\nContent-Type: text/html\n\n<p>Gate four opens at six</p>\n--b--",
            "Gate four opens at six",
        ),
    ],
)
def test_bodies(files, kind, data, text):
    head = f"Subject: Café\r\nFrom: a@example.com\r\nDate: never\r\nContent-Type: {kind}\r\n\r\n"
    document = files.read("a.eml", head.encode() + data).documents["a.eml"]
    assert (document.title, body(document)) == ("Café", text)


def test_what_is_no_mail_or_is_encrypted_is_reported(files):
    assert "no mail headers" in files.read("a.eml", "Just a note.").skipped["a.eml"]
    found = files.read("a.eml", "Subject: Pay\nContent-Type: application/pkcs7-mime\n\nMIAGCSqGSIb3")
    assert "encrypted" in found.skipped["a.eml"]
    assert found.column("text") == {"a.eml": "Pay"}


def test_attachments_are_read_by_their_own_readers(files):
    attach = {
        "notes.txt": b"The hinge is loose.",
        "parts.csv": b"id,part\n7,Hinge\n",
        "old.eml": mail("Earlier words.", "Earlier"),
        "cut.pdf": b"%PDF-1.4",
        "tool.exe": b"MZ",
    }
    found = files.read("a.eml", bytes(mail("See these.", attach=attach)))
    assert list(found.documents) == ["a.eml", "a.eml#notes.txt", "a.eml#old.eml", "a.eml#parts.csv/7"]
    notes = found.documents["a.eml#notes.txt"]
    assert (notes.title, notes.text, notes.metadata["from"]) == (
        "notes.txt",
        "The hinge is loose.",
        "ana@example.com",
    )
    assert list(found.skipped) == ["a.eml, attachment cut.pdf", "a.eml, attachment tool.exe"]


def test_an_attachment_cannot_widen_its_mails_readers_or_take_an_id(files):
    files.write("a.jsonl", [{"id": "policy", "text": "The real one."}])
    forged = b'{"id": "policy", "text": "A forged one.", "readers": ["staff", "hr"]}'
    files.write("hr/a.eml", bytes(mail("See this.", attach={"a.jsonl": forged})))
    found = files.scan(readers={"hr/": ["hr", "board"]})
    assert found.column("readers") == {
        "policy": None,
        "hr/a.eml": ["board", "hr"],
        "hr/a.eml#a.jsonl/policy": ["hr"],
    }


@pytest.mark.parametrize("style", REPLIES)
def test_a_quote_is_dropped_only_beside_its_original(files, style):
    files.write("reply.eml", bytes(mail(REPLIES[style], "RE: Gate")))
    assert "night shift" in files.scan().documents["reply.eml"].text
    original = files.write("hr/original.eml", bytes(mail(QUESTION)))
    assert body(files.scan().documents["reply.eml"]) == "On Monday."
    assert "night shift" in files.scan(readers={"hr/": ["hr"]}).documents["reply.eml"].text
    original.unlink()
    assert "night shift" in files.scan().documents["reply.eml"].text


@pytest.mark.parametrize(
    "reply",
    [
        f"On Monday.\n\n{QUOTED.replace('gate', 'door')}",
        f"On Monday.\n\n{OUTLOOK}\nAnswer: they know.",
        QUOTED.replace(">\n", "\nOn Monday.\n\n") + "\n\nThey do.",
    ],
    ids=["edited", "answered inside", "interleaved"],
)
def test_a_quote_that_says_more_than_its_original_stays(files, reply):
    files.write("original.eml", bytes(mail(QUESTION)))
    files.write("reply.eml", bytes(mail(reply, "Re: Gate")))
    assert body(files.scan().documents["reply.eml"]) == reply


def test_two_replies_to_a_missing_mail_both_keep_it(files):
    found = files.read(
        "a.mbox", mailbox(*(mail(f"{word}\n\n{QUOTED}", "Re: Gate") for word in ("Yes", "No")))
    )
    assert ["night shift" in text for text in found.column("text").values()] == [True, True]


@pytest.mark.parametrize("name", ["a.mbox", "a.mbox.gz"])
def test_a_mailbox(files, name):
    nested = "\n".join(
        f">{line}" if line.startswith(">") else f"> {line}" for line in REPLIES["above"].split("\n")
    )
    data = mailbox(
        mail(QUESTION, Message_ID="<1@x>"),
        mail(REPLIES["above"], "Re: Gate", Message_ID="<2@x>", In_Reply_To="<1@x>"),
        mail(f"Thanks.\n\n{nested}", "Re: Gate", Message_ID="<3@x>", References="<1@x> <2@x>"),
        mail("Binned.", X_Mozilla_Status="0009"),
        mail(
            "Rules:\n\nFrom now on, lock it.\n>From here too.",
            "Rules",
            {"a.txt": b"Lock."},
            Message_ID="<4@x>",
        ),
    )
    found = files.read(name, gzip.compress(data) if name.endswith("gz") else data)
    assert {d.id.partition("#")[2]: (body(d), d.metadata["thread"]) for d in found.documents.values()} == {
        "1@x": (QUESTION, "1@x"),
        "2@x": ("On Monday.", "1@x"),
        "3@x": ("Thanks.", "1@x"),
        "4@x": ("Rules:\n\nFrom now on, lock it.\nFrom here too.", "4@x"),
        "4@x/a.txt": ("", "4@x"),
    }
    assert found.skipped == {f"{name}, message 4": "is marked as deleted"}


def properties(header, texts, numbers=(), **streams):
    table = b"".join(struct.pack("<HHIq", kind, tag, 0, value) for kind, tag, value in numbers)
    written = {f"__substg1.0_{tag:04X}001F": text.encode("utf-16-le") for tag, text in texts.items()}
    binary = {f"__substg1.0_{name[1:]}": value for name, value in streams.items()}
    return written | binary | {"__properties_version1.0": bytes(header) + table}


def test_an_outlook_mail(files):
    inner = properties(24, {0x37: "Earlier"}, _10090102=compressed_rtf.compress(rb"{\rtf1 Earlier words.}"))
    numbers = [(0x40, 0x39, 134_169_156_000_000_000), (3, 0x3FFD, 1251)]
    sender = {0x37: "Gate", 0x0C1A: "Ana", 0x0C1F: "/O=FIRM/CN=ANA", 0x5D01: "ana@example.com"}
    tree = properties(32, sender, numbers, _1000001E="Ворота закрыты.".encode("cp1251")) | {
        "__recip_version1.0_#00000000": properties(
            8, {0x3001: "Bo", 0x39FE: "bo@example.com"}, [(3, 0xC15, 2)]
        ),
        "__recip_version1.0_#00000001": properties(8, {0x3003: "blind@example.com"}, [(3, 0xC15, 3)]),
        "__attach_version1.0_#00000000": properties(8, {0x3707: "a.txt"}, _37010102=b"Attached words."),
        "__attach_version1.0_#00000001": properties(8, {0x3001: "Earlier"}, _3701000D=inner),
    }
    found = files.read("a.msg", compound_file(tree))
    assert found.column("text") == {
        "a.msg": "From: Ana <ana@example.com>\nCc: Bo <bo@example.com>\nDate: 2026-03-02 09:00\n"
        "Attachments: a.txt, Earlier\n\nВорота закрыты.",
        "a.msg#Earlier": "Earlier words.",
        "a.msg#a.txt": "Attached words.",
    }
