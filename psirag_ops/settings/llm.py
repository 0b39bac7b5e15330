"""The `[llm]` section."""

from psirag_ops.settings.base import Section


class LlmSettings(Section):
    pass
