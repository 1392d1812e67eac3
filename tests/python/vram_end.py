"""An agent of the facade with a KV cache on the double of a driver, in a process of its own.

It evaluates each line of standard input, and prints the result as JSON.
"""

import ctypes
import json
import sys
import time
import zlib
from ctypes import byref, c_size_t, c_void_p

import numpy as np
from gpuyard.nixl import nixl_agent

CHUNK = 64 << 10
HANDLE_TYPES = {"unshareable": 0, "virtual": 1, "fabric": 8}


class Cache:
    def __init__(self, name, api, memory, pages, page_bytes, gpu=0, label=0, layers=1):
        self.cuda = api == "cuda"
        self.driver = ctypes.CDLL("libcuda.so.1" if self.cuda else "libamdhip64.so")
        self.driver.gpuyard_double_memory.restype = c_void_p
        self.call("Init", 0)
        if self.cuda:
            context = c_void_p()
            self.call("DevicePrimaryCtxRetain", byref(context), gpu)
            self.call("CtxPushCurrent_v2", context)
        else:
            self.call("SetDevice", gpu)
        size = pages // layers * page_bytes
        starts = [self.allocate(memory, size, gpu) for _ in range(layers)]
        self.rows = [
            (at + i, page_bytes, label) for at in starts for i in range(0, size, page_bytes)
        ]
        self.agent = nixl_agent(name)
        self.agent.register_memory([(at, size, label, "") for at in starts], "VRAM")
        self.own = self.agent.prep_xfer_dlist("NIXL_INIT_AGENT", self.rows, "VRAM")

    def call(self, name, *arguments):
        assert getattr(self.driver, ("cu" if self.cuda else "hip") + name)(*arguments) == 0, name

    def allocate(self, memory, size, gpu):
        """Like a tensor, the cache starts inside its allocation."""
        start, total = c_void_p(), size + CHUNK
        if memory == "plain":
            self.call("MemAlloc_v2" if self.cuda else "Malloc", byref(start), c_size_t(total))
            return start.value + 512
        self.call("MemAddressReserve", byref(start), c_size_t(total), c_size_t(0), None, None)
        properties = (ctypes.c_int * 8)()
        properties[1 if self.cuda else 3] = HANDLE_TYPES[memory]
        for offset in range(0, total, CHUNK):
            chunk = c_void_p()
            self.call("MemCreate", byref(chunk), c_size_t(CHUNK), properties, None)
            self.call("MemMap", c_void_p(start.value + offset), c_size_t(CHUNK), None, chunk, None)
        self.call(
            "MemSetAccess", start, c_size_t(total), (ctypes.c_int * 3)(1, gpu, 3), c_size_t(1)
        )
        return start.value + 512

    def page(self, number):
        address, size, _ = self.rows[number]
        at = self.driver.gpuyard_double_memory(c_void_p(address), c_size_t(size))
        return (ctypes.c_char * size).from_address(at)

    def scramble(self, seed):
        random = np.random.default_rng(seed)
        for number, (_, size, _) in enumerate(self.rows):
            self.page(number).raw = random.bytes(size)

    def sums(self):
        return [zlib.crc32(self.page(number)) for number in range(len(self.rows))]

    def counter(self, name):
        return self.driver.gpuyard_double_counter(name.encode())

    def card(self):
        return self.agent.get_agent_metadata().hex(), self.rows

    def meet(self, metadata, rows):
        self.peer = self.agent.add_remote_agent(bytes.fromhex(metadata))
        self.theirs = self.agent.prep_xfer_dlist(self.peer, list(map(tuple, rows)), "VRAM")

    def move(self, operation, here, there):
        handle = self.agent.make_prepped_xfer(operation, self.own, here, self.theirs, there)
        state = self.agent.transfer(handle)
        while state == "PROC":
            time.sleep(0.001)
            state = self.agent.check_xfer_state(handle)
        return self.agent.agent._transfers[handle._handle].request.route()


cache = Cache(**json.loads(sys.argv[1]))
for line in sys.stdin:
    print(">", json.dumps(eval(line)), flush=True)
