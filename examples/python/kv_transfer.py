"""A prefill process writes a prompt's KV blocks into the paged cache of a decode process.

python kv_transfer.py
"""

import asyncio
import json
import subprocess
import sys

import numpy as np
from gpuyard.transfer import Agent, MetadataServer, Peer, Prepared, fetch_metadata, send_metadata
from numpy.typing import NDArray

LAYERS, BLOCKS, BLOCK_BYTES = 8, 256, 16 << 10
Cache = NDArray[np.uint8]


def make_cache(agent: Agent) -> Cache:
    """A torch tensor, on a CPU or a GPU, is registered in the same way."""
    cache = np.zeros((LAYERS, BLOCKS, BLOCK_BYTES), np.uint8)
    agent.register(cache)
    return cache


def in_every_layer(blocks: list[int]) -> list[int]:
    return [layer * BLOCKS + block for layer in range(LAYERS) for block in blocks]


def kv_of(prompt: int, blocks: int) -> Cache:
    """Synthetic data in place of a model's."""
    return np.random.default_rng(prompt).integers(
        256, size=(LAYERS, blocks, BLOCK_BYTES), dtype="u1"
    )


def pages_of(agent: Agent, peer: Peer) -> Prepared:
    """Every block of the peer's cache, looked up once. Requests then select by index."""
    return agent.prepare(peer.regions[0].blocks(BLOCK_BYTES), peer)


async def prefill(port: int) -> None:
    with Agent("prefill", address="127.0.0.1") as agent:
        cache = make_cache(agent)
        decoder = fetch_metadata(agent, port=port)
        send_metadata(agent, port=port)
        ours, theirs = pages_of(agent, agent.itself), pages_of(agent, decoder)
        await agent.write((), decoder, (), notification="ready")

        order = json.loads((await agent.receive())[0].message)
        used = list(range(len(order["blocks"])))
        cache[:, used] = kv_of(order["prompt"], len(used))
        request = agent.select(
            "write", ours, in_every_layer(used), theirs, in_every_layer(order["blocks"])
        )
        await request.post(notification="filled")
        print(f"prefill wrote {request.telemetry.nbytes >> 20} MiB by {request.route.transport}")


async def decode() -> None:
    with Agent("decode", address="127.0.0.1") as agent, MetadataServer(agent, port=0) as server:
        cache = make_cache(agent)
        with subprocess.Popen([sys.executable, __file__, str(server.port)]):
            await agent.receive()
            prefiller = agent.find_peer("prefill")
            assert prefiller is not None
            free_blocks = list(range(3, BLOCKS, 4))
            order = json.dumps({"prompt": 7, "blocks": free_blocks})
            await agent.write((), prefiller, (), notification=order)
            await agent.receive()  # it arrives only after the data
        if not np.array_equal(cache[:, free_blocks], kv_of(7, len(free_blocks))):
            sys.exit("decode found wrong bytes")
        print(f"decode has {len(free_blocks)} blocks in each of {LAYERS} layers")


if __name__ == "__main__":
    asyncio.run(prefill(int(sys.argv[1])) if sys.argv[1:] else decode())
