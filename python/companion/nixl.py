"""Importing this puts gpuyard's NIXL facade in its place."""

import gpuyard.nixl

gpuyard.nixl.install()
