"""The `[serve]` section."""

from psirag_ops.settings.base import Section


class ServeSettings(Section):
    pass
