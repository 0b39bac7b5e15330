"""Access never widens by accident, and a revocation never waits."""

import shutil

import pytest

from psirag_ops import PsiragError, RefusedError

PUBLIC = {"zqa", "zqbb", "zqccc", "zqdddd"}
HR = {"zqsalary", "zqreview"}
EXCLUDE = 'read.exclude = ["drafts"]'


def held(report):
    return {each["source"] for each in report["skipped"] if "awaits confirmation" in each["reason"]}


def test_a_renamed_folder_keeps_its_readers_until_confirmed(company):
    company.refresh()
    company.move("hr", "people")
    company.write("public/a.txt", "zqa", "And zqedit.")
    for _ in range(2):
        assert held(company.refresh()) == {"people/reviews.txt", "people/salaries.txt"}
        assert (company.words(), company.words("hr")) == (PUBLIC | {"zqedit"}, PUBLIC | HR | {"zqedit"})
    company.write("people/new.txt", "zqnew")
    with pytest.raises(RefusedError, match=r"'hr/\*\*' matches no document.*new readers to 2 documents"):
        company.refresh()
    assert company.refresh("--yes")["opened"] == ["people/reviews.txt", "people/salaries.txt"]
    company.write("public/e.txt", "zqe")
    assert held(company.refresh()) == set()
    assert company.words() == PUBLIC | HR | {"zqedit", "zqnew", "zqe"}


def test_a_misspelt_pattern_stops_a_first_build(company):
    company.configure({"rh/**": ["hr"]})
    with pytest.raises(RefusedError, match="rh/"):
        company.refresh()


def test_a_pattern_that_is_left_out_goes_on_binding_old_and_new_files(company):
    company.refresh()
    company.configure({}, EXCLUDE)
    for word in ("zqnew", "zqnewer"):
        company.write(f"hr/{word}.txt", word)
        assert f"hr/{word}.txt" in held(company.refresh())
    assert (company.words(), company.words("hr")) == (PUBLIC, PUBLIC | HR | {"zqnew", "zqnewer"})
    company.configure({"hr/**": ["hr"]}, EXCLUDE)
    assert held(company.refresh()) == set()


def test_changed_groups_lose_at_once_and_gain_when_confirmed(company):
    company.configure({"hr/**": ["hr", "temps"]}, EXCLUDE)
    company.refresh()
    company.configure({"hr/**": ["hr", "legal"]}, EXCLUDE)
    company.refresh()
    assert [company.words(group) for group in ("hr", "temps", "legal")] == [PUBLIC | HR, PUBLIC, PUBLIC]
    company.refresh("--yes")
    assert company.words("legal") == PUBLIC | HR


def test_a_restricted_text_stays_so_in_a_copy_or_after_a_night_away(company):
    company.refresh()
    shutil.copy(company.docs / "hr/reviews.txt", company.docs / "public/a.txt")
    company.move("hr/salaries.txt", "drafts/salaries.txt")
    company.refresh()
    company.run("gc")
    company.move("drafts/salaries.txt", "public/salaries.txt")
    assert held(company.refresh()) == {"public/a.txt", "public/salaries.txt"}
    assert company.words() == PUBLIC - {"zqa"}


def test_a_record_that_loses_its_readers_keeps_them_and_one_that_names_others_changes(company):
    one, two, three = ({"id": word, "text": f"About {word}."} for word in ("zqone", "zqtwo", "zqthree"))
    company.records("r.jsonl", one | {"readers": ["hr"]}, two | {"readers": ["hr"]})
    company.refresh()
    company.records("r.jsonl", one | {"text": "Now zqone."}, two | {"readers": ["legal"]})
    assert held(company.refresh()) == {"zqone"}
    assert (company.words(), company.words("legal")) == (PUBLIC, PUBLIC | {"zqtwo"})
    # With the field misspelt in the whole file, a new record is not public either.
    company.records("r.jsonl", *(each | {"raeders": ["hr"]} for each in (one, two, three)))
    for _ in range(2):
        assert held(company.refresh()) == {"zqone", "zqtwo", "zqthree"}
    assert company.words() == PUBLIC


def test_a_file_whose_only_restricted_record_is_deleted_gets_public_ones_as_ever(company):
    one, two = ({"id": word, "text": f"About {word}."} for word in ("zqone", "zqtwo"))
    company.records("r.jsonl", one | {"readers": ["hr"]})
    company.refresh()
    company.records("r.jsonl", two)
    assert (held(company.refresh()), company.words()) == (set(), PUBLIC | {"zqtwo"})


@pytest.mark.parametrize("failure", ["gate", "missing source", "setting", "lost runs"])
def test_a_failed_run_still_revokes_and_evicts_no_history(company, failure):
    for word in ("zqe", "zqf", "zqg"):
        company.write(f"public/{word}.txt", word)
        company.refresh()
    everything, more = company.words(), EXCLUDE
    company.write("public/new.txt", "zqnew")
    if failure == "setting":
        more += '\npartition_by = "taem"'
    else:
        for path in company.docs.glob("public/[b-dz]*"):
            path.unlink()
    if failure == "missing source":
        shutil.rmtree(company.docs)
    if failure == "lost runs":
        shutil.rmtree(company.index / "runs")
    company.configure({"hr/**": ["hr"], "public/a.txt": ["board"]}, more)
    with pytest.raises(PsiragError, match="revocations took effect: version 4"):
        company.refresh()
    assert (company.words(), company.words("board")) == (everything - {"zqa"}, everything)
    with pytest.raises(PsiragError):
        company.refresh()
    assert company.versions() == [1, 2, 4]
    assert company.run("rollback")["restored"] == 2
    assert company.words() == everything - {"zqa", "zqg"}


def test_rollback_hides_a_file_that_was_moved_out_of_sight(company):
    company.refresh()
    company.move("public/a.txt", "hr/a.txt")
    company.refresh()
    assert company.run("rollback") == {"version": 3, "restored": 1, "replaced": 2}
    assert (company.words(), company.words("hr")) == (PUBLIC - {"zqa"}, PUBLIC | HR)


def test_rollback_honours_a_pattern_whose_file_was_deleted_and_so_do_later_runs(company):
    company.refresh()
    company.configure({"hr/**": ["hr"], "public/a*": ["hr"]}, EXCLUDE)
    (company.docs / "public/a.txt").unlink()
    company.refresh()
    company.run("rollback")
    assert (company.words(), company.words("hr")) == (PUBLIC - {"zqa"}, PUBLIC | HR)
    company.write("public/a2.txt", "zqnew")
    company.run("index")
    assert company.words() == PUBLIC - {"zqa"}


def test_rollback_closes_what_was_opened(company):
    company.refresh()
    company.configure({}, EXCLUDE)
    company.refresh("--yes")
    assert company.run("rollback")["version"] == 1
    assert company.words() == PUBLIC
