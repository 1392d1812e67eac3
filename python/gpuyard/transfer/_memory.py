"""Where an array's or a tensor's bytes are."""

from __future__ import annotations

import sys
from typing import Any

from .. import _native
from .._errors import InputError


def is_tensor(thing: object) -> bool:
    return "torch" in sys.modules and isinstance(thing, sys.modules["torch"].Tensor)


def memory_of(owner: Any) -> _native.Memory:
    """The owner's bytes, which stay where they are for as long as the result lives."""
    if is_tensor(owner):
        torch = sys.modules["torch"]
        if owner.layout != torch.strided or not owner.is_contiguous():
            raise InputError("the tensor is not contiguous; make a contiguous copy first")
        if owner.untyped_storage().nbytes() < owner.numel() * owner.element_size():
            raise InputError("the tensor's storage has been freed")
        owner = owner.detach().as_strided([owner.numel()], [1]).view(torch.uint8)
        if owner.device.type == "cpu":
            owner = owner.numpy()  # from now on PyTorch refuses to resize the storage
    return _native.Memory(owner)
