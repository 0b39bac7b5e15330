"""Token ids as a sentence-transformers model makes them, from its tokenizer alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tokenizers import Encoding, Tokenizer

from psirag_ops.embed.probes import PROBES
from psirag_ops.store.manifest import EncoderInfo

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer


@dataclass(frozen=True)
class TokenIds:
    tokenizer: Tokenizer
    """Neither pads nor truncates."""
    info: EncoderInfo

    def __call__(self, texts: Sequence[str], prompt: str) -> list[list[int]]:
        room = self.info.max_tokens - self.tokenizer.num_special_tokens_to_add(is_pair=False)

        def finish(encoding: Encoding) -> list[int]:
            encoding.truncate(room)
            ids: list[int] = self.tokenizer.post_process(encoding).ids
            return ids

        prompted = [prompt + text for text in texts]
        return list(map(finish, self.tokenizer.encode_batch_fast(prompted, add_special_tokens=False)))

    def agree_with(self, model: "SentenceTransformer") -> bool:
        """A model may also lower the case, apply a chat template, or truncate on the left."""
        texts = [*PROBES, "", "first " + "a " * self.info.max_tokens]
        prompts = {"query": self.info.query_prompt, "document": self.info.document_prompt}
        return all(
            model.preprocess([text], prompt=prompt or None, task=task)["input_ids"].tolist()
            == self([text], prompt)
            for task, prompt in prompts.items()
            for text in texts
        )
