import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from psirag_ops.folder import Folder
from psirag_ops.llm.budget import Budget
from psirag_ops.llm.errors import BudgetError


def spend_all(budget, seed):
    rng, spent = random.Random(seed), 0
    with suppress(BudgetError):
        while True:
            budget.reserve(300)
            budget.settle(300, (tokens := rng.randint(100, 300), 0))
            spent += tokens
    return spent


def test_tasks_that_share_only_a_folder_keep_to_one_limit_and_the_last_uses_it_up(tmp_path):
    tasks = [Budget(Folder.at(tmp_path), 20_000) for _ in range(3)]
    with ThreadPoolExecutor(9) as pool:
        spent = sum(pool.map(spend_all, tasks * 3, range(9)))
    for task in tasks:
        task.release()
    spent += spend_all(Budget(Folder.at(tmp_path), 20_000), 0)
    assert 20_000 - 300 < spent <= 20_000


@pytest.mark.parametrize("ending", ["killed", "lost"])
def test_a_call_whose_cost_is_unknown_counts_in_full(tmp_path, ending):
    first = Budget(Folder.at(tmp_path), 1000)
    first.reserve(600)
    if ending == "lost":
        first.settle(600, None)
        first.release()
    with pytest.raises(BudgetError, match="1,000"):
        Budget(Folder.at(tmp_path), 1000).reserve(600)
