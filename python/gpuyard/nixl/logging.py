"""Loggers under "nixl", at the level of NIXL_LOG_LEVEL."""

import logging
import os
import sys

__all__ = ["get_logger", "set_log_level_by_env", "setup_logging"]


def set_log_level_by_env(nixl_logger: logging.Logger) -> None:
    wanted = os.environ.get("NIXL_LOG_LEVEL", "").strip()
    level = logging.getLevelName(wanted.upper().replace("TRACE", "DEBUG"))
    if isinstance(level, int):
        nixl_logger.setLevel(level)
    elif wanted:
        nixl_logger.warning("NIXL_LOG_LEVEL=%s names no level, and is ignored", wanted)


def setup_logging() -> None:
    root = logging.getLogger("nixl")
    if root.handlers:
        return
    # Scripts written for NIXL report their results through this, and expect to see them.
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter("%(asctime)s NIXL %(levelname)-7s %(message)s"))
    root.addHandler(handler)
    root.propagate = False
    root.setLevel(logging.INFO)
    set_log_level_by_env(root)


def get_logger(name: str) -> logging.Logger:
    setup_logging()
    return logging.getLogger("nixl").getChild(name.lstrip("_"))
