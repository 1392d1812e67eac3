"""Registrations, which NIXL names by their descriptors and not by handles."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .. import _native
from .._errors import Unavailable
from ..transfer._descriptors import kind_number
from ..transfer._memory import memory_of
from ._backends import Backends, object_key
from ._lists import DescriptorList, Row, nixlRegDList, packed
from ._types import (
    nixl_errors,
    nixl_mem_t,
    nixlBackendError,
    nixlInvalidParamError,
    nixlNotFoundError,
    nixlNotSupportedError,
)

_KINDS = {
    nixl_mem_t.DRAM_SEG: kind_number("host"),
    nixl_mem_t.VRAM_SEG: kind_number("device"),
    nixl_mem_t.FILE_SEG: kind_number("file"),
    nixl_mem_t.OBJ_SEG: kind_number("object"),
}
_OPEN_FLAGS = {
    b"ro": os.O_RDONLY,
    b"rw": os.O_RDWR,
    b"direct": os.O_DIRECT,
    b"sync": os.O_SYNC,
    b"noatime": os.O_NOATIME,
    b"create": os.O_CREAT,
}
# A file may be registered by "rw,create:/path". Its device is then any number of the caller's.
_BY_PATH = re.compile(rb"(r[ow](?:,(?:direct|sync|noatime|create))*):(.+)", re.DOTALL)

_Key = tuple[int, ...]


@dataclass(eq=False)
class _Registration:
    """One of those of a descriptor, which may be registered many times over."""

    text: bytes
    region: _native.Region | None
    owner: _native.Memory | None = None


def kind_of(memory: nixl_mem_t) -> int:
    if memory not in _KINDS:
        raise nixlNotSupportedError("gpuyard has no BLOCK memory; register the device as a FILE")
    return _KINDS[memory]


def _gpu_apis() -> list[str]:
    """A PyTorch in this process says which driver to ask about a pointer."""
    version = getattr(sys.modules.get("torch"), "version", None)
    known = [api for api in ("hip", "cuda") if getattr(version, api, None)]
    return known or ["hip", "cuda"]


class Registry:
    def __init__(self, agent: _native.Agent, backends: Backends) -> None:
        self._agent = agent
        self._backends = backends
        self._lock = threading.Lock()
        self._registered: dict[_Key, list[_Registration]] = {}
        self._has_empty = False
        self._opened: dict[int, int] = {}
        """The files that were registered by path: the caller's number, and our descriptor."""

    def add(self, descs: nixlRegDList) -> None:
        """All or nothing."""
        memory, rows = descs.getType(), list(descs)
        with self._lock, nixl_errors():
            opened = self._open_by_path(rows) if memory == nixl_mem_t.FILE_SEG else {}
            self._opened.update(opened)
            added: list[tuple[_Key, _Registration]] = []
            try:
                for row in rows:
                    key = (memory, *row[:3])
                    added.append((key, self._registration(key, row, descs._owners.get(row[0]))))
                    self._registered.setdefault(key, []).append(added[-1][1])
            except BaseException:
                self._release([self._unlist(*one) for one in added], opened)
                raise

    def remove(self, descs: nixlRegDList) -> None:
        """Objects may share a number for a while, and then their keys tell them apart."""
        with self._lock, nixl_errors():
            regions, by_path = [], []
            for key, row in zip(self._keys(descs), descs):
                if held := self._registered.get(key):
                    chosen = next((one for one in held if one.text == row[3]), held[0])
                    regions.append(self._unlist(key, chosen))
                    if key[0] == nixl_mem_t.FILE_SEG and _BY_PATH.fullmatch(chosen.text):
                        by_path.append(key[3])
            self._release(regions, by_path)

    def regions(self, descs: DescriptorList) -> list[_native.Region]:
        with self._lock:
            found = [self._registered[key][-1].region for key in self._keys(descs)]
        return [region for region in found if region is not None]

    def native_list(self, descs: DescriptorList) -> _native.DescriptorList:
        rows = descs.table()
        if self._opened and descs.getType() == nixl_mem_t.FILE_SEG:
            rows = [(start, size, self._opened.get(fd, fd)) for start, size, fd, *_ in descs]
        elif self._has_empty and 0 in descs._numbers[1::3]:
            # An empty registration has no region, so its descriptors borrow another's place.
            start, _, device = max(descs, key=lambda row: row[1])[:3]
            rows = [row[:3] if row[1] else (start, 0, device) for row in descs]
        return _native.DescriptorList([(kind_of(descs.getType()), rows, 3)])

    def strided_list(self, memory: nixl_mem_t, rows: Any) -> _native.DescriptorList:
        """Takes an array of address, length, device, stride and count."""
        table: object = memoryview(packed(rows, 5)).cast("Q", rows.shape) if len(rows) else ()
        if self._opened and memory == nixl_mem_t.FILE_SEG:
            table = [
                (*run[:2], self._opened.get(run[2], run[2]), *run[3:]) for run in rows.tolist()
            ]
        return _native.DescriptorList([(kind_of(memory), table, 5)])

    def close(self) -> None:
        self._registered.clear()
        self._release([], list(self._opened))

    def _keys(self, descs: DescriptorList) -> list[_Key]:
        keys = [(descs.getType(), *row[:3]) for row in descs]
        for key in keys:
            if key not in self._registered:
                raise nixlNotFoundError(f"{key[1:]} is not registered as {descs.getType().name}")
        return keys

    def _unlist(self, key: _Key, registration: _Registration) -> _Registration | None:
        """Returns the registration if it was the last one of its region."""
        held = self._registered[key]
        held.remove(registration)
        if not held:
            del self._registered[key]
        return None if any(one.region is registration.region for one in held) else registration

    def _release(self, unlisted: list[_Registration | None], by_path: Iterable[int]) -> None:
        """Each release of the GIL can cost a switch interval, so a batch takes two in all."""
        descriptors = [self._opened.pop(number) for number in by_path]
        regions = [one.region for one in unlisted if one is not None and one.region is not None]
        try:
            _native.deregister_all(regions, 5)
        finally:
            _native.close_files(descriptors)

    def _open_by_path(self, rows: list[Row]) -> dict[int, int]:
        """Returns our descriptor for the number of each row that names a path."""
        wanted: dict[int, tuple[bytes, int]] = {}
        plain = set()
        for _, _, number, text in rows:
            by_path = _BY_PATH.fullmatch(text)
            if number in self._opened or number in wanted or (by_path and number in plain):
                raise nixlBackendError(f"{number} names another file that was registered by path")
            if by_path:
                flags = sum({_OPEN_FLAGS[word] for word in by_path[1].split(b",")})
                wanted[number] = by_path[2], flags
            elif number >= 2**31:
                raise nixlInvalidParamError(f"{number} is not a file descriptor")
            else:
                plain.add(number)
        return dict(zip(wanted, _native.open_files(list(wanted.values())))) if wanted else {}

    def _registration(self, key: _Key, row: Row, tensor: object) -> _Registration:
        memory, text = nixl_mem_t(key[0]), row[3]
        owner = memory_of(tensor) if tensor is not None and row[1] else None
        for latest in self._registered.get(key, [])[-1:]:
            # Requests and peers hold on to a region, so it lasts until its last deregistration.
            if memory != nixl_mem_t.FILE_SEG and (
                memory != nixl_mem_t.OBJ_SEG or latest.text == text
            ):
                return _Registration(text, latest.region, owner or latest.owner)
        return _Registration(text, self._register(memory, row, owner), owner)

    def _register(self, memory: nixl_mem_t, row: Row, owner: object) -> _native.Region | None:
        address, size, device = row[:3]
        kind_of(memory)
        if memory == nixl_mem_t.OBJ_SEG:
            bucket = self._backends.bucket._native
            return self._agent.register_object(bucket, object_key(row), device)
        if memory == nixl_mem_t.FILE_SEG:
            return self._agent.register_file(self._opened.get(device, int(device)), address, size)
        if size == 0:
            self._has_empty = True
            return None
        if memory == nixl_mem_t.DRAM_SEG:
            return self._agent.register_memory(address, size, None, 0, owner)
        reasons = []
        for api in _gpu_apis():
            try:
                return self._agent.register_vram(address, size, api, device, owner)
            except Unavailable as error:
                reasons.append(str(error))
        raise nixlBackendError(f"cannot register VRAM: {'; '.join(reasons)}")
