"""The `[tree]` section."""

from psirag_ops.settings.base import Section


class TreeSettings(Section):
    pass
