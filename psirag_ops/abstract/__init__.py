"""Abstracts: the two writers, and the order in which a tree's nodes go to them."""
