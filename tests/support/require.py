"""Skipping for want of a service, a program or an extra."""

import os

import pytest


def require(condition, reason):
    """Skip unless `condition` holds. In CI nothing may be missing, so there it fails."""
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
