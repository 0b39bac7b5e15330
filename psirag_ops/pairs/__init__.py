"""The pairs that shape a tree: the edges of the vectors' maximum spanning tree.

Pairs rank by score, then by their lower row, then by their higher one. That order is total, so there
is one such tree. Callers sort rows by content, so that no tie depends on the order of the input.
"""
