"""Documents to chunks: exact slices that fit the encoder, cut where their content says."""

from psirag_ops.chunk.documents import chunk_documents

__all__ = ["chunk_documents"]
