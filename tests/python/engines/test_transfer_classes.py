"""The classes through which SGLang, LMCache and Ray call NIXL, on host memory."""

import importlib.util
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from nixl._api import nixl_agent, nixl_agent_config, nixl_thread_sync_t

PAGE = 16384


def pages(seed=None):
    """Returns 64 pages that are aligned for O_DIRECT, and are zero without a seed."""
    room = np.zeros(65 * PAGE, np.uint8)
    cache = room[-room.ctypes.data % PAGE :][: 64 * PAGE].reshape(64, PAGE)
    if seed is not None:
        cache[:] = np.random.default_rng(seed).integers(1, 256, cache.shape)
    return cache


def until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.001)


@pytest.fixture(scope="module")
def sglang():
    """The __init__ files of SGLang's packages load GPU kernels, so the packages are left empty."""
    root = os.path.dirname(importlib.util.find_spec("sglang").origin)
    for leaf in "disaggregation.nixl", "disaggregation.transport", "mem_cache.storage.nixl":
        parts = f"sglang.srt.{leaf}".split(".")
        for length in range(1, len(parts) + 1):
            name = ".".join(parts[:length])
            package = sys.modules.setdefault(name, ModuleType(name))
            package.__path__ = [os.path.join(root, *parts[1:length])]
    for name in "runtime_context", "utils", "utils.aiter", "utils.common":
        sys.modules[f"sglang.srt.{name}"] = mock.MagicMock()


@pytest.mark.parametrize("transport", ["cma", "tcp"])
def test_sglang_transport(sglang, transport, monkeypatch):
    from sglang.srt.disaggregation.nixl.transport import NixlTransport, StridedRun
    from sglang.srt.disaggregation.transport.base import Status

    monkeypatch.setenv("GPUYARD_TRANSPORTS", transport)
    source, target, expected = pages(1), pages(), pages()
    decode = nixl_agent("decode")
    decode.register_memory([(target.ctypes.data, target.nbytes, 0, "")], "DRAM")
    strict = nixl_thread_sync_t.NIXL_THREAD_SYNC_STRICT
    agent = nixl_agent("prefill", nixl_agent_config(backends=[], num_threads=8, sync_mode=strict))
    agent.create_backend("UCX", {"num_threads": "8"})
    prefill = NixlTransport(agent=agent)
    prefill.register("kv", source.ctypes.data, source.nbytes, -1)
    remote = prefill.import_registration(
        agent_name="decode",
        metadata=decode.get_agent_metadata(),
        bases={"kv": target.ctypes.data},
        devices={"kv": -1},
    )
    for side in None, remote:
        prefill.prepare(
            side, "kv", [StridedRun(key="kv", offset=0, length=PAGE, stride=PAGE, count=64)]
        )

    def outcome(handles):
        until(lambda: all(prefill.status(handle).status != Status.PENDING for handle in handles))
        return {prefill.status(handle).status for handle in handles}

    def write_pages(here, there):
        expected[there] = source[here]
        return prefill.write_prepared(
            src_layout="kv",
            src_indices=np.array(here, np.int32),
            remote=remote,
            dst_layout="kv",
            dst_indices=np.array(there, np.int32),
        )

    def write_range():
        expected[40] = source[2]
        return [
            prefill.write(remote, "kv", "kv", np.array([[2 * PAGE, 40 * PAGE, PAGE]], np.uint64))
        ]

    assert outcome(write_pages([60, 4, 5], [0, 17, 11])) == {Status.DONE}
    assert prefill.supports_strided_runs
    assert outcome(write_range()) == {Status.DONE}
    prefill.unload(remote)
    prefill.reload(remote)
    assert outcome(write_pages([9], [63])) == {Status.DONE}
    assert np.array_equal(target, expected)
    decode.native.close()
    assert outcome(write_range()) == {Status.FAILED}
    prefill.close()


@pytest.mark.parametrize("direct", [False, True])
def test_sglang_hicache(sglang, direct, tmp_path):
    from sglang.srt.mem_cache.storage.nixl.nixl_registry import NixlRegistry
    from sglang.srt.mem_cache.storage.nixl.nixl_utils import NixlFileManager

    agent, cache = nixl_agent("store", nixl_agent_config(backends=["POSIX"])), pages(2)
    agent.register_memory([(cache.ctypes.data, cache.nbytes, 0, "")], "DRAM")
    registry = NixlRegistry(agent, "FILE", NixlFileManager([str(tmp_path)], use_direct_io=direct))
    paths = [str(tmp_path / f"page-{number}") for number in range(32)]

    def move(operation, half):
        ranges = [(page.ctypes.data, PAGE) for page in half]
        with registry.storage(ranges, paths, operation) as files:
            local = agent.get_xfer_descs([(*one, 0) for one in ranges], "DRAM")
            handle = agent.initialize_xfer(operation, local, files, agent.name)
            agent.transfer(handle)
            until(lambda: agent.check_xfer_state(handle) == "DONE")

    descriptors = []
    for turn in range(10):
        cache[:32] = pages(turn)[:32]
        move("WRITE", cache[:32])
        move("READ", cache[32:])
        assert np.array_equal(cache[32:], pages(turn)[:32])
        descriptors.append(len(os.listdir("/proc/self/fd")))
    assert registry.path_mode
    assert descriptors[-1] < descriptors[0] + len(paths)


def test_lmcache_channel():
    from lmcache.inprocess.v1.transfer_channel.nixl_channel import NixlChannel

    source, target, address = pages(3), pages(), "127.0.0.1:7300"
    _receiver, sender = (
        NixlChannel(
            device="cpu",
            role=role,
            buffer_ptr=cache.ctypes.data,
            buffer_size=cache.nbytes,
            align_bytes=PAGE,
            tp_rank=rank,
            peer_init_url=url,
        )
        for role, cache, rank, url in (
            ("receiver", target, 9, address),
            ("sender", source, 2, None),
        )
    )
    sender.lazy_init_peer_connection("sender", "receiver", address)
    sender.get_local_mem_indices = list  # the pages' numbers stand for LMCache's memory objects
    sender.batched_write([8, 0, 33], {"receiver_id": "receiver", "remote_indexes": [1, 50, 2]})
    assert np.array_equal(target[[1, 50, 2]], source[[8, 0, 33]])
    assert np.count_nonzero(target.any(axis=1)) == 3
    # The receiver's close() would wait for ever for its own thread, which is a daemon.


class ObjectStore(BaseHTTPRequestHandler):
    """Enough of S3 for whole objects."""

    def do_PUT(self):
        self.server.objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(b"")

    def do_GET(self):
        self.answer(self.server.objects[self.path])

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def object_store():
    with ThreadingHTTPServer(("127.0.0.1", 0), ObjectStore) as server:
        server.objects = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        yield {"bucket": "kv", "endpoint_override": endpoint, "access_key": "a", "secret_key": "s"}
        server.shutdown()


@pytest.mark.parametrize("backend", ["POSIX", "OBJ"])
def test_lmcache_store(backend, object_store, tmp_path):
    from lmcache.v1.distributed.l2_adapters.nixl_store_l2_adapter import NixlStorageAgent

    files = {"file_path": str(tmp_path), "file_size": str(4 * PAGE), "use_direct_io": "false"}
    cache = pages(4)
    memory = SimpleNamespace(ptr=cache.ctypes.data, size=cache.nbytes, align_bytes=PAGE)
    store = NixlStorageAgent(
        "cpu", backend, files if backend == "POSIX" else object_store, 16, memory
    )
    for handle in (
        store.get_mem_to_storage_handle([20, 3, 7], [5, 14, 0]),
        store.get_storage_to_mem_handle([60, 61, 62], [5, 14, 0]),
    ):
        store.post_blocking(handle)
        store.release_handle(handle)
    store.close()
    assert np.array_equal(cache[60:63], pages(4)[[20, 3, 7]])


def test_ray_tensor_transport(monkeypatch):
    import ray
    import torch
    from ray.experimental.rdt import nixl_tensor_transport as transport

    outside_an_actor = SimpleNamespace(get_actor_id=lambda: None)
    monkeypatch.setattr(ray, "get_runtime_context", lambda: outside_an_actor)
    sender, receiver = transport.NixlTensorTransport(), transport.NixlTensorTransport()
    for turn in range(10):
        objects = {
            f"{turn}/{size}": [
                torch.rand(size, 2).bfloat16(),
                torch.tensor(turn),
                torch.arange(size),
            ]
            for size in (1, 500, 200_000)
        }
        described = [
            (name, sender.extract_tensor_transport_metadata(name, tensors))
            for name, tensors in objects.items()
        ]
        # The receiver loads newer metadata before older.
        for name, metadata in reversed(described):
            received = receiver.recv_multiple_tensors(
                name, metadata, transport.NixlCommunicatorMetadata()
            )
            assert len(received) == 3 and all(map(torch.equal, received, objects[name]))
            sender.garbage_collect(name, metadata, objects[name])
