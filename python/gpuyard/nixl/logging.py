"""Loggers under "nixl", at the level of NIXL_LOG_LEVEL."""

import logging
import os
import sys

__all__ = ["get_logger"]


def get_logger(name: str) -> logging.Logger:
    root = logging.getLogger("nixl")
    if not root.handlers:
        # Scripts written for NIXL report their results through this, and expect to see them.
        handler = logging.StreamHandler(sys.stdout)
        handler.setFormatter(logging.Formatter("%(asctime)s NIXL %(levelname)-7s %(message)s"))
        root.addHandler(handler)
        root.propagate = False
        wanted = os.environ.get("NIXL_LOG_LEVEL", "").upper().replace("TRACE", "DEBUG")
        level = logging.getLevelName(wanted)
        root.setLevel(level if isinstance(level, int) else logging.INFO)
    return root.getChild(name.lstrip("_"))
