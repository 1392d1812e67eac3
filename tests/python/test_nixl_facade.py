"""What the real NIXL does otherwise, or cannot do beside this PyTorch."""

import contextlib
import ctypes
import gc
import http.server
import mmap
import os
import pickle
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpuyard import nixl


def complete(agent, *arguments):
    handle = agent.initialize_xfer(*arguments)
    state = agent.transfer(handle)
    while state == "PROC":
        state = agent.check_xfer_state(handle)


def register(agent, array):
    return agent.register_memory([(array.ctypes.data, array.nbytes, 0, "")], "DRAM").trim()


@pytest.fixture
def agent():
    return nixl.nixl_agent("agent", instantiate_all=True)


def test_install_gives_all_three_names(python):
    program = """
        import importlib.util, gpuyard.nixl
        gpuyard.nixl.install(); gpuyard.nixl.install()
        from nixl._api import nixl_agent, nixlBind
        from rixl._bindings import nixlXferTelemetry
        from nixl_rocm.logging import get_logger
        import rixl._utils, nixl_rocm
        print(nixl_rocm.nixl_agent is nixl_agent, importlib.util.find_spec("rixl._api").name)
    """
    assert python(program) == "True gpuyard.nixl._api"


def test_install_refuses_to_mix_with_the_real_one(python):
    program = """
        import sys, gpuyard.nixl
        sys.modules["rixl._api"] = sys
        try:
            gpuyard.nixl.install()
        except gpuyard.Error as error:
            print(error, "nixl" in sys.modules)
    """
    assert python(program).endswith("before that False")


def test_no_pickle_is_read(agent, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    whole = agent.get_serialized_descs(agent.get_reg_descs([(1, 2, 3, "text")], "OBJ"))
    for blob in (pickle.dumps(Marker()), whole + b"x", *(whole[:n] for n in range(len(whole)))):
        with pytest.raises(nixl.nixlInvalidParamError, match="both ends"):
            agent.deserialize_descs(blob)
    assert not (tmp_path / "ran").exists()


def test_lists_check_their_indices():
    rows = [(1, 2, 3, b"a"), (4, 5, 6, b"b")]
    descs = nixl.nixlRegDList(nixl.DRAM_SEG, rows)
    assert (list(descs), descs[-1]) == (rows, rows[1])
    for index in (2, -3):
        with pytest.raises(IndexError):
            descs[index] = rows[0]


def test_what_cannot_be_honoured_says_so(agent):
    for call in (
        lambda: agent.create_backend("GDS"),
        lambda: agent.register_memory([(0, 8, 1, "")], "BLOCK"),
        lambda: agent.register_memory([(8, 8, 0, "")], "DRAM", ["LIBFABRIC"]),
        lambda: agent.prep_mem_view(agent.get_xfer_descs([(1, 2, 0)], "VRAM")),
    ):
        with pytest.raises(nixl.nixlNotSupportedError):
            call()


def test_tensors_are_described_and_kept_alive(agent, torch):
    source, target = torch.tensor(123.5), torch.zeros(1)
    assert agent.get_reg_descs(torch.ones(2, 4).T) is None
    assert agent.get_xfer_descs([torch.ones(0)], is_sorted=True)[0][1] == 0
    registered = agent.register_memory([source, target, torch.ones(0)])
    sides, alive = agent.get_xfer_descs(source), weakref.ref(source.untyped_storage())
    sides, registered = (pickle.loads(pickle.dumps(descs)) for descs in (sides, registered))
    del source
    gc.collect()
    complete(agent, "WRITE", sides, agent.get_xfer_descs(target), "agent")
    assert target.item() == 123.5
    agent.deregister_memory(registered)
    assert alive() is None


@contextlib.contextmanager
def mapped_apart(size):
    """Memory far from where the kernel puts mappings, lest a new thread's stack take its place."""
    libc, wish, length = ctypes.CDLL(None), ctypes.c_void_p(1 << 37), ctypes.c_size_t(size)
    libc.mmap.restype = ctypes.c_void_p
    rights, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    assert libc.mmap(wish, length, rights, flags, -1, ctypes.c_long(0)) == wish.value
    try:
        yield wish.value
    finally:
        libc.munmap(wish, length)


@pytest.mark.parametrize("transport", ["cma", "tcp"])
@pytest.mark.parametrize("size", [64, 1 << 20])
def test_freed_memory_is_an_error_and_no_crash(transport, size, monkeypatch):
    monkeypatch.setenv("GPUYARD_TRANSPORTS", transport)
    agent, good = nixl.nixl_agent("agent"), np.ones(size, np.uint8)
    kept = register(agent, good)
    with mapped_apart(size) as address:
        freed = agent.register_memory([(address, size, 0, "")], "DRAM").trim()
        complete(agent, "READ", freed, kept, "agent")
    for operation in ("WRITE", "READ"):
        with pytest.raises((nixl.nixlBackendError, nixl.nixlRemoteDisconnectError)):
            complete(agent, operation, freed, kept, "agent")


def test_released_handles_and_ended_peers_raise(agent):
    peer, memory = nixl.nixl_agent("peer"), np.zeros((2, 64), np.uint8)
    sides = register(agent, memory[0]), register(peer, memory[1])
    agent.add_remote_agent(peer.get_agent_metadata())
    released, stale = (agent.initialize_xfer("WRITE", *sides, "peer") for _ in range(2))
    complete(agent, "WRITE", *sides, "peer")  # This waits for the connection.
    agent.release_xfer_handle(released)
    with pytest.raises(nixl.nixlInvalidParamError, match="released"):
        agent.transfer(released)
    del peer
    with pytest.raises(nixl.nixlRemoteDisconnectError):
        state = agent.transfer(stale)
        while state == "PROC":
            state = agent.check_xfer_state(stale)


def test_eight_threads_share_an_agent(agent):
    def worker(number):
        memory = np.zeros((2, 300_000), np.uint8)
        for turn in range(10):
            memory[0] = number + turn
            whole = agent.register_memory([(memory.ctypes.data, memory.nbytes, 0, "")], "DRAM")
            halves = [agent.get_xfer_descs([(r.ctypes.data, r.nbytes, 0)], "DRAM") for r in memory]
            complete(agent, "WRITE", *halves, "agent", b"done")
            assert (memory[1] == number + turn).all()
            agent.deregister_memory(whole)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(worker, range(8)))
    assert agent.get_new_notifs() == {"agent": [b"done"] * 80}


def test_a_number_cannot_name_two_files(agent, tmp_path):
    with open(tmp_path / "by-descriptor", "wb") as file:
        agent.register_memory([(0, 8, file.fileno(), f"rw,create:{tmp_path}/by-path")], "FILE")
        with pytest.raises(nixl.nixlBackendError, match="another file"):
            agent.register_memory([(0, 8, file.fileno(), "")], "FILE")


def test_strided_descriptors_reach_the_file_of_their_number(agent, tmp_path):
    agent.register_memory([(0, 8, n, f"rw,create:{tmp_path}/{n}") for n in range(1, 41)], "FILE")
    memory = np.frombuffer(bytearray(b"abcdef"), np.uint8)
    register(agent, memory)
    ours = agent.prep_xfer_dlist("", np.uint64([[memory.ctypes.data, 3, 0, 3, 2]]), "DRAM")
    files = agent.prep_xfer_dlist("agent", np.uint64([[0, 3, 30, 4, 2]]), "FILE")
    handle = agent.make_prepped_xfer("WRITE", ours, [0, 1], files, [0, 1])
    state = agent.transfer(handle)
    while state == "PROC":
        state = agent.check_xfer_state(handle)
    written = {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.stat().st_size}
    assert written == {"30": b"abc\0def"}


def test_only_the_ucx_back_end_opens_a_port_and_only_on_its_devices(python):
    program = """
        import subprocess
        from gpuyard import nixl
        def listening():
            rows = subprocess.check_output(["ss", "-Hltn"], text=True).splitlines()
            return {row.split()[3] for row in rows}
        before = listening()
        agent = nixl.nixl_agent("a", nixl.nixl_agent_config(backends=["POSIX"]))
        print(listening() - before)
        agent.create_backend("UCX", {"device_list": "lo, absent0", "num_threads": "4"})
        print((listening() - before) - {"[::1]:5650"})
    """
    said = python(program, GPUYARD_TRANSFER_ADDRESS="", GPUYARD_TRANSFER_PORTS="5650-5660")
    assert said.splitlines() == ["set()", "{'127.0.0.1:5650'}"]


def test_a_batch_of_files_is_opened_and_closed_natively_or_not_at_all(agent, tmp_path):
    files = [(0, 8, 1000 + i, f"rw,create:{tmp_path}/{i}") for i in range(128)]
    before, calls = set(os.listdir("/proc/self/fd")), []
    sys.setprofile(lambda _, event, call: event == "c_call" and calls.append(call.__name__))
    agent.deregister_memory(agent.register_memory(files, "FILE"))
    sys.setprofile(None)
    assert len(list(tmp_path.iterdir())) == 128
    assert not {"open", "close", "deregister"} & set(calls)
    for bad, message in (
        (f"ro:{tmp_path}/absent", "cannot open .*absent"),
        (f"ro:{tmp_path}", "neither"),
    ):
        with pytest.raises((nixl.nixlBackendError, nixl.nixlInvalidParamError), match=message):
            agent.register_memory([*files[:9], (0, 8, 7, bad), *files[9:]], "FILE")
    assert set(os.listdir("/proc/self/fd")) <= before
    agent.register_memory(files, "FILE")


def test_an_exporter_that_is_asked_for_is_named_in_the_log(python):
    program = "from gpuyard import nixl; nixl.nixl_agent('a'), nixl.nixl_agent('b')"
    assert python(program, NIXL_TELEMETRY_ENABLE="y") == ""
    said = python(program, NIXL_TELEMETRY_DIR="/nowhere", NIXL_TELEMETRY_EXPORTER="prometheus")
    assert said.count("ignores NIXL_TELEMETRY_DIR, NIXL_TELEMETRY_EXPORTER") == 1


def test_foreign_metadata_is_refused_in_one_sentence(agent):
    with pytest.raises(nixl.nixlMismatchError) as refusal:
        agent.add_remote_agent(b"nixlSerDes|Agent")
    assert str(refusal.value).count("both ends must run gpuyard") == 1


def test_destructors_tidy_up_at_exit(python):
    program = """
        from gpuyard import nixl
        class Worker:
            def __init__(self):
                self.agent = nixl.nixl_agent("a")
                rows = [(nixl.malloc_passthru(8), 8, 0, "")]
                self.descs = self.agent.register_memory(rows, "DRAM")
            def __del__(self):
                self.agent.remove_remote_agent("peer")
                self.agent.deregister_memory(self.descs)
                print(self.agent.get_new_notifs())
        worker = Worker()
    """
    assert python(program) == "{}"


def test_metadata_through_a_tcp_store(torch, monkeypatch):
    def eventually(condition):
        end = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < end
            time.sleep(0.01)

    store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    keys_of_its_own = store.num_keys()
    monkeypatch.setenv("NIXL_TCPSTORE_ENDPOINT", f"127.0.0.1:{store.port}")
    near, far = nixl.nixl_agent("near"), nixl.nixl_agent("far")
    near.fetch_remote_metadata("far")
    far.send_local_metadata()
    eventually(lambda: near.check_remote_metadata("far"))
    later = far.register_memory(torch.ones(4))
    far.send_partial_agent_metadata(later, label="later")
    near.fetch_remote_metadata("far", label="later")
    eventually(lambda: near.check_remote_metadata("far", later.trim()))
    far.invalidate_local_metadata()
    eventually(lambda: store.num_keys() == keys_of_its_own)


class ObjectStore(http.server.BaseHTTPRequestHandler):
    """Enough of S3 to see what the facade asks for. The transport is tested on a real server."""

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def do_PUT(self):
        self.server.objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200)

    def do_GET(self):
        found = self.server.objects.get(self.path)
        self.answer(404 if found is None else 200, found or b"")

    do_HEAD = do_GET


def test_objects_by_key_and_number():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), ObjectStore) as server:
        server.objects = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        agent = nixl.nixl_agent("store", nixl.nixl_agent_config(backends=[]))
        endpoint = f"127.0.0.1:{server.server_port}"
        keys = {"access_key": "key", "secret_key": "secret"}
        agent.create_backend(
            "OBJ", {"bucket": "b", "endpoint_override": endpoint, "scheme": "http", **keys}
        )
        memory = np.frombuffer(bytearray(b"abcdefgh"), np.uint8)
        register(agent, memory)
        objects = agent.register_memory([(0, 4, 1, "kv/one"), (0, 4, 2, "")], "OBJ")
        halves = [(memory.ctypes.data + offset, 4, 0) for offset in (0, 4)]
        assert agent.query_memory(objects, "OBJ") == [None, None]
        complete(agent, "WRITE", agent.get_xfer_descs(halves, "DRAM"), objects.trim(), "store")
        assert server.objects == {"/b/kv/one": b"abcd", "/b/2": b"efgh"}
        assert agent.query_memory(objects, "OBJ") == [{"size": "4"}] * 2
        complete(agent, "READ", agent.get_xfer_descs(halves[::-1], "DRAM"), objects.trim(), "store")
        assert memory.tobytes() == b"efghabcd"

        # Two batches in flight may count their objects from the same number.
        first, second = (agent.register_memory([(0, 4, 7, key)], "OBJ") for key in "xy")
        agent.deregister_memory(first)
        complete(agent, "WRITE", agent.get_xfer_descs(halves[:1], "DRAM"), second.trim(), "store")
        assert ("/b/x" in server.objects, server.objects.get("/b/y")) == (False, b"efgh")
        server.shutdown()
