"""The `[read]` section."""

from psirag_ops.settings.base import Section


class ReadSettings(Section):
    pass
