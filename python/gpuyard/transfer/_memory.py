"""Where an array's or a tensor's bytes are."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from .. import _native
from .._errors import InputError


def is_tensor(thing: object) -> bool:
    return "torch" in sys.modules and isinstance(thing, sys.modules["torch"].Tensor)


def is_array(thing: object) -> bool:
    return "numpy" in sys.modules and isinstance(thing, sys.modules["numpy"].ndarray)


def hold_size(owner: Any) -> object:
    """resize(refcheck=False) frees an array's bytes, unless a weak reference to the array lives."""
    while is_array(owner) and is_array(owner.base):
        owner = owner.base
    return weakref.ref(owner) if is_array(owner) else None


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
    elif is_array(owner) and owner.dtype.kind in "mMVf" and not owner.dtype.hasobject:
        # The buffer protocol has no names for dates, nor for added dtypes such as bfloat16.
        owner = owner.reshape(-1).view("uint8") if owner.flags.c_contiguous else owner
    return _native.Memory(owner)
