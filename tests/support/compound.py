"""Writes a small OLE compound file ([MS-CFB]), as Outlook saves a mail."""

import struct

_END, _FREE, _FAT = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD


def compound_file(tree):
    """`tree` has each stream's bytes, under 4,096 of them, or a storage's own tree, by name."""
    entries, mini, mini_fat = [], bytearray(), []

    def add(name, value, kind):
        entries.append(
            entry := {"name": name, "kind": kind, "next": _FREE, "child": _FREE, "start": _END, "size": 0}
        )
        number = len(entries) - 1
        if isinstance(value, dict):
            for inner, item in value.items():
                child = add(inner, item, 1 if isinstance(item, dict) else 2)
                entries[child]["next"], entry["child"] = entry["child"], child
        elif value:
            entry |= {"start": _chain(mini_fat, len(value), 64), "size": len(value)}
            mini.extend(_padded(value, 64))
        return number

    add("Root Entry", tree, 5)
    fat = [_FAT]
    entries[0] |= {"start": _chain(fat, len(mini), 512), "size": len(mini)}
    table = _padded(struct.pack(f"<{len(mini_fat)}I", *mini_fat), 512, b"\xff")
    table_start = _chain(fat, len(table), 512)
    directory = _padded(b"".join(map(_entry, entries)), 512)
    directory_start = _chain(fat, len(directory), 512)
    counts = 0, 1, directory_start, 0, 4096, table_start, len(table) // 512, _END, 0, 0
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H6x10I", 0x3E, 3, 0xFFFE, 9, 6, *counts)
    sectors = [header, struct.pack(f"<{len(fat)}I", *fat)]
    return b"".join(
        [*(_padded(each, 512, b"\xff") for each in sectors), _padded(mini, 512), table, directory]
    )


def _chain(table, size, sector):
    start, count = len(table), -(-size // sector)
    table += [*range(start + 1, start + count), _END]
    return start


def _padded(data, size, filler=b"\0"):
    return bytes(data) + filler * (-len(data) % size)


def _entry(entry):
    name = f"{entry['name']}\0".encode("utf-16-le")
    links = _FREE, entry["next"], entry["child"]
    return struct.pack(
        "<64sHBB3I36xIQ", name, len(name), entry["kind"], 1, *links, entry["start"], entry["size"]
    )
