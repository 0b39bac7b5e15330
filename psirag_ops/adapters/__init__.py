"""Thin bridges from an `Index` to other frameworks. Each needs the extra of its name."""
