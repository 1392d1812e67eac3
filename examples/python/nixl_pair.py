"""A decode process reads KV blocks from a prefill process. Only NIXL's API is used.

python nixl_pair.py [--kill-prefill]
"""

import multiprocessing
import sys
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from nixl._api import nixl_agent

BLOCKS, BLOCK_BYTES = 256, 16 << 10


def synthetic_cache() -> Any:
    return np.random.default_rng(7).integers(256, size=(BLOCKS, BLOCK_BYTES), dtype="u1")


def register(agent: Any, cache: Any) -> list[tuple[int, int, int]]:
    """Registers a cache, and returns the descriptor of each block."""
    agent.register_memory([(cache.ctypes.data, cache.nbytes, 0, "")], "DRAM")
    return [(block.ctypes.data, BLOCK_BYTES, 0) for block in cache]


def prefill(side_channel: Connection) -> None:
    agent, cache = nixl_agent("prefill"), synthetic_cache()
    blocks = register(agent, cache)
    side_channel.send((agent.get_agent_metadata(), blocks))
    side_channel.recv()  # the agent's own threads serve the decoder meanwhile


def decode() -> None:
    context = multiprocessing.get_context("spawn")
    side_channel, far_end = context.Pipe()
    process = context.Process(target=prefill, args=(far_end,), daemon=True)
    process.start()
    metadata, remote_blocks = side_channel.recv()

    agent, cache = nixl_agent("decode"), np.zeros((BLOCKS, BLOCK_BYTES), np.uint8)
    ours = agent.prep_xfer_dlist("", register(agent, cache), "DRAM")
    theirs = agent.prep_xfer_dlist(agent.add_remote_agent(metadata), remote_blocks, "DRAM")

    def read(blocks: list[int]) -> None:
        handle = agent.make_prepped_xfer("READ", ours, blocks, theirs, blocks)
        state = agent.transfer(handle)
        while state == "PROC":
            state = agent.check_xfer_state(handle)
        agent.release_xfer_handle(handle)
        if not np.array_equal(cache[blocks], synthetic_cache()[blocks]):
            sys.exit("decode found wrong bytes")
        print(f"decode has read {len(blocks)} blocks", flush=True)

    read(list(range(0, BLOCKS, 4)))
    if "--kill-prefill" in sys.argv:
        process.kill()
        process.join()
        try:
            read([1])
        except Exception as error:
            sys.exit(f"{type(error).__name__}: {error}")
    side_channel.send("done")
    process.join()


if __name__ == "__main__":
    decode()
