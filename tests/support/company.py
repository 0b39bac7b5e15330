"""A folder of files with a settings file beside it, worked through the real commands as an operator would."""

import json
import re

import pytest

from tests.support.corpus import TOPICS, psirag

SECRET = re.compile(r"zq[a-z]+")


class Company:
    """Each file holds one word that starts with `zq`, which shows who can read it."""

    def __init__(self, root, encoder):
        self.docs, self.index, self.config, self.encoder = (
            root / "docs",
            root / "idx",
            root / "c.toml",
            encoder,
        )
        self.place = ["--index", self.index]

    def write(self, path, word, extra=""):
        (file := self.docs / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"The {TOPICS[len(word) % 5]} is filed under {word}. {extra}")

    def records(self, path, *records):
        (self.docs / path).write_text("".join(json.dumps(record) + "\n" for record in records))

    def move(self, old, new):
        (self.docs / new).parent.mkdir(parents=True, exist_ok=True)
        (self.docs / old).rename(self.docs / new)

    def configure(self, readers, more=""):
        patterns = "".join(f"{json.dumps(name)} = {json.dumps(groups)}\n" for name, groups in readers.items())
        self.config.write_text(
            f"embed.model = {json.dumps(self.encoder)}\n{more}\n[read.readers]\n{patterns}"
        )

    def run(self, command, *flags):
        return psirag(command, *self.place, *flags)

    def refresh(self, *flags):
        return self.run("index", self.docs, "--config", self.config, *flags)

    def words(self, *groups):
        """Every secret word in any node that these groups can read."""
        from psirag_ops import Index

        with Index.open(self.index) as index, index.view(groups) as view:
            return set(SECRET.findall(repr(list(view.scan())).lower()))

    def versions(self):
        return [each["version"] for each in self.run("status")["versions"]]


@pytest.fixture
def company(tmp_path, tiny_encoder, arrow_checks):
    """Four public files, two for `hr` and one left out, not indexed yet."""
    company = Company(tmp_path, tiny_encoder)
    for word in ("zqa", "zqbb", "zqccc", "zqdddd"):
        company.write(f"public/{word[2]}.txt", word)
    company.write("hr/salaries.txt", "zqsalary")
    company.write("hr/reviews.txt", "zqreview")
    company.write("drafts/merger.txt", "zqmerger")
    company.configure({"hr/**": ["hr"]}, 'read.exclude = ["drafts"]')
    return company
