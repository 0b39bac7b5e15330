import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from psirag_ops.keys import digest
from psirag_ops.pairs.vectors import permute_rows, unit
from psirag_ops.tree.units import Units
from tests.support.trees import make_vectors


@given(st.permutations(range(23)), st.integers(1, 30))
def test_rows_are_permuted_in_place(order, batch):
    matrix = make_vectors("scattered", 23)
    expected = matrix[order]
    permute_rows(matrix, np.array(order), batch)
    assert np.array_equal(matrix, expected)


@given(st.lists(st.sampled_from("abcdefghijklmnop"), min_size=1, max_size=30))
def test_units_borrow_the_leaves_matrix_and_put_it_back(documents):
    count = len(documents)
    keys = sorted(digest(str(row)) for row in range(count))
    leaves = pa.table(
        {"partition": [""] * count, "text_key": keys, "content": documents, "start": range(count)}
    )
    units, original = Units.of(leaves, group_documents=True), make_vectors("scattered", count)
    expected = [original[rows].sum(axis=0) for rows in np.split(units.leaves, units.starts[1:])]
    with units.vectors_in(matrix := original.copy()) as vectors:
        assert np.shares_memory(vectors, matrix)
        assert np.allclose(vectors, unit(np.array(expected)), atol=1e-6)
    assert np.array_equal(matrix, original)
