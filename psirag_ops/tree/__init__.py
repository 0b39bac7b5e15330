"""A tree's shape from vectors: the Ψ builder, its rebalancing, and RAPTOR's clustering."""

from psirag_ops.tree.build import Tree, build_tree

__all__ = ["Tree", "build_tree"]
