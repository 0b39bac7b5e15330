"""Whatever an operator gets wrong, no caller reads a word that was not knowingly opened to them."""

import shutil
from contextlib import suppress

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from psirag_ops import PsiragError
from psirag_ops.errors import DamagedError
from tests.support.company import Company

CALLERS = ("", "hr", "legal")
RIGHT = {"hr/**": ["hr"], "legal/**": ["legal", "hr"]}
TABLES = [
    RIGHT,
    {},
    {"rh/**": ["hr"], "legal/**": ["legal"]},
    RIGHT | {"hr/**": ["legal"]},
    RIGHT | {"open/**": ["hr"]},
]
folders = st.sampled_from(["open", "hr", "legal", "people"])


def test_no_history_of_slips_opens_a_word(tmp_path_factory, tiny_encoder, arrow_checks):
    class Slips(RuleBasedStateMachine):
        """The model: a word is opened by its first run, or by a confirmed one, and closed by any run."""

        def __init__(self):
            super().__init__()
            self.company = Company(tmp_path_factory.mktemp("company"), tiny_encoder)
            self.where, self.allowed, self.table = {}, {}, RIGHT
            for folder in ("open", "open", "hr", "hr", "legal"):
                self.add(folder)
            self.refresh(RIGHT, confirmed=False)

        def wanted(self, word):
            return set(self.table.get(f"{self.where[word]}/**", CALLERS))

        @rule(folder=folders)
        def add(self, folder):
            word = "zq" + "x" * (1 + len({*self.where, *self.allowed})) + "z"
            self.where[word] = folder
            self.allowed[word] = None
            self.company.write(f"{folder}/{word}.txt", word)

        @rule(old=folders, new=folders, most=st.sampled_from([1, 99]))
        def rename(self, old, new, most):
            for word in [word for word, folder in self.where.items() if folder == old][:most]:
                self.company.move(f"{old}/{word}.txt", f"{new}/{word}.txt")
                self.where[word] = new

        @rule(folder=folders)
        def lose(self, folder):
            shutil.rmtree(self.company.docs / folder, ignore_errors=True)
            self.where = {word: own for word, own in self.where.items() if own != folder}

        @rule(
            table=st.none() | st.sampled_from(TABLES), confirmed=st.sampled_from([False, False, False, True])
        )
        def refresh(self, table, confirmed):
            """With no table, the settings file is left out."""
            published, flags = False, ["--yes"] * confirmed
            if table is not None:
                self.company.configure(table)
                flags += ["--config", self.company.config]
            with suppress(PsiragError):
                self.company.run("index", self.company.docs, *flags)
                published = True
            stored = self.company.run("status")["versions"]
            live = next(each for each in stored if each["version"] == self.company.run("status")["live"])
            self.table = (
                live["definition"]["settings"].get("read", {}).get("readers", {}) if table is None else table
            )
            for word in self.where:
                if published and (confirmed or self.allowed[word] is None):
                    self.allowed[word] = self.wanted(word)
                elif self.allowed[word] is not None:
                    self.allowed[word] &= self.wanted(word)
            if published and confirmed:
                for caller in CALLERS:
                    assert self.words(caller) == {word for word in self.where if caller in self.wanted(word)}

        @rule(command=st.sampled_from(["rollback", "rollback", "gc"]))
        def maintain(self, command):
            with suppress(PsiragError):
                self.company.run(command)

        @rule(
            pattern=st.sampled_from(["cache/*/*", "runs/*/*.*", "live/*.json", "versions/*/*.arrow"]),
            step=st.integers(1, 3),
        )
        def damage(self, pattern, step):
            for path in sorted(self.company.index.glob(pattern))[::step]:
                path.write_bytes(path.read_bytes()[:-9])

        def words(self, caller):
            return self.company.words(*filter(None, [caller]))

        @invariant()
        def nobody_reads_too_much(self):
            for caller in CALLERS:
                with suppress(DamagedError):
                    assert all(caller in (self.allowed[word] or ()) for word in self.words(caller)), caller

    run_state_machine_as_test(Slips, settings=settings(max_examples=12, stateful_step_count=14))
