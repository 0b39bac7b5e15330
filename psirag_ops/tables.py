"""The Arrow tables that stages hand to each other. The published one is `store.rows.NODES`."""

import pyarrow as pa

_TEXT = pa.large_string()
_STRINGS = pa.list_(pa.string())

RECORDS = pa.schema(
    [
        ("place", pa.string()),  # "line 7" or "Sheet1 row 3"; empty when the file is one document
        ("id", pa.string()),  # null when the file is one document, or the record has no id
        ("title", pa.string()),  # empty when there is none; never taken from the file's name
        ("text", _TEXT),
        ("pages", pa.list_(pa.int32())),  # the offset at which each page or slide starts, or null
        ("metadata", pa.string()),  # a JSON object
        ("readers", _STRINGS),  # null: the record does not say
        ("reason", pa.string()),  # why this file or record was skipped, or null
        ("unreadable", pa.bool_()),  # skipped because it is damaged, so it may hide documents
    ]
)
"""What one file's bytes hold, whatever its path."""

TEXTS = pa.schema([("key", pa.string()), *map(RECORDS.field, ("title", "text", "pages"))])
"""What a document says, under the digest of just that: its content key."""

DOCUMENTS = pa.schema(
    [
        ("id", pa.string()),
        ("source", pa.string()),  # the file's path below SOURCE
        ("content", pa.string()),  # its key in TEXTS
        *map(RECORDS.field, ("title", "metadata", "readers")),  # readers: null is public, [] is nobody
        ("own", pa.bool_()),  # the readers are the record's own, not those of a path pattern
    ]
)
"""The corpus, sorted by id, without its text."""

CHUNKS = pa.schema(
    [
        ("key", pa.string()),  # of the document that it was cut from
        ("start", pa.int32()),  # offsets into the document's text, in characters
        ("end", pa.int32()),
        ("section", pa.string()),  # the headings above it, joined by " > "
        ("page", pa.int32()),  # from 1, or null
        ("text", _TEXT),  # as embedded: title and headings, a line break, then the exact slice
        ("text_key", pa.string()),  # digest(text)
        ("tokens", pa.int32()),  # of `text` as the encoder reads it: prompt and special tokens included
    ]
)

LEAVES = pa.schema(
    [
        ("id", pa.string()),  # digest(partition, text_key)
        ("partition", pa.string()),
        ("text_key", pa.string()),
        ("tokens", pa.int32()),
        ("content", pa.string()),  # the least content key among the documents that hold it
        ("start", pa.int32()),  # where it first stands in that document
    ]
)
"""Each partition's distinct chunk texts, sorted by partition and text key."""

PLACES = pa.schema(
    [
        ("id", pa.string()),  # of the leaf
        ("document", pa.int32()),  # a row of DOCUMENTS
        *map(CHUNKS.field, ("start", "end", "section", "page")),
    ]
)
"""Every chunk of every document: where the leaves occur."""

TREE = pa.schema(
    [
        ("id", pa.string()),  # digest(partition, *children)
        ("layer", pa.int16()),  # one more than its highest child; leaves are at 0
        ("partition", pa.string()),
        ("children", _STRINGS),  # ids, in an order that depends on content alone
    ]
)
"""The inner nodes, sorted by layer and id. A node may have several parents."""

ABSTRACTS = pa.schema(
    [
        ("id", pa.string()),  # of the inner node
        ("key", pa.string()),  # in the abstract cache
        ("text", _TEXT),  # the summary
        ("keywords", _STRINGS),
        ("writer", pa.string()),  # the model's name, or "extractive"
        ("text_key", pa.string()),  # digest of `store.nodes.abstract_text`, under which its vector is cached
    ]
)
