"""Importing this puts gpuyard's NIXL facade in its place."""

from gpuyard.nixl._switch import stand_in

stand_in(__name__)
