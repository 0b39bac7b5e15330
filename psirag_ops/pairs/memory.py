"""The former name of `pairs.cache`, until the pipeline uses the new one."""

from psirag_ops.pairs.cache import NeighbourCache as Memory

__all__ = ["Memory"]
