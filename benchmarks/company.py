"""A generated company, whose documents link by ticket numbers, part codes, file names and people."""

import random
from typing import Any, NamedTuple

FIRST = [
    "Ana",
    "Bram",
    "Chidi",
    "Dana",
    "Emeka",
    "Farah",
    "Goran",
    "Hana",
    "Ivan",
    "Jun",
    "Kaia",
    "Luis",
    "Mira",
    "Noor",
    "Omar",
    "Priya",
]
LAST = [
    "Abara",
    "Berg",
    "Costa",
    "Dvorak",
    "Engel",
    "Fujita",
    "Grant",
    "Haddad",
    "Ilic",
    "Jensen",
    "Kowal",
    "Lund",
    "Mehta",
    "Novak",
]
FIRMS = [
    "Alder",
    "Borealis",
    "Cobalt",
    "Delta",
    "Ember",
    "Fjord",
    "Granite",
    "Harbor",
    "Iris",
    "Juniper",
    "Kestrel",
    "Lumen",
]
TRADES = ["Metals", "Hydraulics", "Components", "Works", "Plastics"]
CITIES = ["Porto", "Lyon", "Gdansk", "Leeds", "Turin", "Graz", "Malmo", "Ghent", "Brno", "Cork"]
MACHINES = ["press", "mixer", "conveyor", "boiler", "lathe", "compressor", "kiln", "packer"]
FAULTS = ["leaked", "overheated", "jammed", "vibrated", "stalled", "cracked"]
PARTS = ["valve", "bearing", "gasket", "sensor", "belt", "coupling", "filter", "relay"]
TOOLS = ["torque wrench", "feeler gauge", "multimeter", "grease gun", "puller", "thermal camera"]


class Company(NamedTuple):
    documents: list[dict[str, Any]]
    questions: list[tuple[str, set[str]]]
    """Each with the ids of the documents that it takes to answer it."""


def company(size: int, seed: int = 0) -> Company:
    """`size` tickets (at most 200), and half as many parts, people and procedures. Nothing has a title."""
    rng = random.Random(seed)
    half = size // 2
    people = rng.sample([f"{first} {last}" for first in FIRST for last in LAST], half)
    firms = rng.sample([f"{name} {trade}" for name in FIRMS for trade in TRADES], min(half // 2, 60))
    parts = [f"{rng.choice(['KX', 'VB', 'TR'])}-{number}" for number in rng.sample(range(100, 1000), half)]
    files = [f"proc_{number}.md" for number in rng.sample(range(10, 1000), half)]
    makers = {part: rng.choice(firms) for part in parts}
    texts = {
        f"staff-{number}": f"Since {rng.randint(2005, 2024)}, {person} has worked the "
        f"{rng.choice(['day', 'night'])} shift, on extension {rng.randint(100, 999)}."
        for number, person in enumerate(people)
    }
    for number, firm in enumerate(firms):
        texts[f"firm-{number}"] = (
            f"{firm} has its head office in {rng.choice(CITIES)}. Invoices are due monthly."
        )
    for number, part in enumerate(parts):
        texts[f"item-{number}"] = (
            f"The {rng.choice(PARTS)} {part} costs {rng.randint(5, 900)} euros. "
            f"We buy it from {makers[part]}."
        )
    for file in files:
        texts[file] = (
            f"Isolate the power first. The tool needed is a {rng.choice(TOOLS)}. "
            f"Allow {rng.randint(10, 300)} minutes."
        )
    questions = []
    for number, code in enumerate(rng.sample(range(1000, 10_000), size)):
        ticket, own = f"OPS-{code}", f"log-{number}"
        person, part, file = (rng.randrange(half) for _ in range(3))
        texts[own] = (
            f"{ticket}: the {rng.choice(MACHINES)} on line {rng.randint(1, 9)} {rng.choice(FAULTS)}. "
            f"It was fixed by {people[person]}, who fitted a new {parts[part]} "
            f"and followed [the steps](docs/{files[file]})."
        )
        firm = f"firm-{firms.index(makers[parts[part]])}"
        questions.append(
            [
                (f"What went wrong in {ticket}?", {own}),
                (f"What does the part fitted in {ticket} cost?", {own, f"item-{part}"}),
                (f"which shift does the person who fixed {ticket.lower()} work", {own, f"staff-{person}"}),
                (f"What tool is needed for the steps followed in {ticket}?", {own, files[file]}),
                (
                    f"Where is the office of the firm that sells the part in {ticket}?",
                    {own, f"item-{part}", firm},
                ),
            ][number % 5]
        )
    return Company([{"id": name, "text": text} for name, text in texts.items()], questions)
