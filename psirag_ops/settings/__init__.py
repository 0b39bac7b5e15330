"""Settings, one module per section. `psirag_ops.settings.load` puts them together."""
