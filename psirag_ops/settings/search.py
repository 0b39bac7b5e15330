"""The `[search]` section."""

from psirag_ops.settings.base import Section


class SearchSettings(Section):
    pass
