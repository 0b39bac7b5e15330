"""Analysts' questions about sec-10q's statements: long, and full of words that the right table lacks.

They are made from templates, and labelled by the lines that each kind of statement has.
"""

import random
import re
from collections.abc import Iterable, Iterator
from typing import Any

STATEMENTS = [
    (
        ["total current assets"],
        ["balance sheet", "statement of financial position"],
        [
            *("the quick ratio", "net working capital", "year-end net PP&E", "the amount of inventory"),
            *("the debt to equity ratio", "accounts payable"),
        ],
    ),
    (
        [
            "research and development",
            "before (provision for |income )?(income )?tax",
            "diluted",
            "cost of (sales|revenue)",
        ],
        ["income statement", "P&L statement"],
        [
            "the COGS margin",
            "the unadjusted operating margin",
            "R&D spend as a share of revenue",
            "top line growth",
        ],
    ),
    (
        ["investing activities:", "(purchases|payments|additions).{0,30}property"],
        ["cash flow statement", "statement of cash flows"],
        ["capital expenditure", "free cash flow", "cash spent on acquisitions and capex"],
    ),
]
TEMPLATES = [
    "What is {m} (in USD millions) for {c} in {p}? Give a response to the question by relying on the details "
    "shown in the {s}.",
    "Assume that you are a public equities analyst. Using only the information that is clearly shown in the "
    "{s}, work out {m} of {c} for {p}. Round your answer to two decimal places.",
    "Does {c} look reasonably healthy based on {m} for {p}? If this metric is not useful for a company like "
    "this, then please state that and explain why.",
    "We need to calculate a financial metric from the line items provided in the {s}: {m} for {c}, {p}. "
    "Answer in units of percents or USD billions and provide a reasonable approximation.",
]


def analyst_questions(
    filings: Iterable[dict[str, Any]], chunks: list[tuple[str, str, str]]
) -> Iterator[tuple[str, set[str]]]:
    """With the ids of the chunks that answer each. A chunk is its id, its document's id and its text."""
    rng = random.Random(0)
    for filing in filings:
        company, period = re.findall(r"(.*?), (Q\d \d+)", filing["title"])[0]
        own = [(name, text) for name, document, text in chunks if document == filing["_id"]]
        for lines, names, metrics in STATEMENTS:
            gold = {name for name, text in own if all(re.search(line, text, re.I | re.S) for line in lines)}
            for metric in rng.sample(metrics, 3):
                text = rng.choice(TEMPLATES).format(m=metric, c=company, p=period, s=rng.choice(names))
                if gold:
                    yield text, gold
