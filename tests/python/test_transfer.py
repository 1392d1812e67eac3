import asyncio
import gc
import mmap
import os
import resource
import signal
import subprocess
import sys
import threading
import time
import weakref

import gpuyard
import numpy as np
import pytest
from gpuyard.transfer import Agent, Descriptors, MetadataServer, State, fetch_metadata


@pytest.fixture(params=["cma", "tcp"])
def agents(request):
    with Agent("a", transports=request.param) as a, Agent("b") as b:
        yield a, b


@pytest.fixture
def agent():
    with Agent("agent") as agent:
        yield agent


@pytest.fixture
def frozen():
    """The metadata of a peer that was stopped before anyone connected, and its process."""
    program = (
        "import sys; from gpuyard.transfer import Agent; a = Agent('far');"
        "a.allocate(4096); print(a.metadata().hex(), flush=True); sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1, text=True) as child:
        metadata = bytes.fromhex(child.stdout.readline())
        child.send_signal(signal.SIGSTOP)
        os.waitpid(child.pid, os.WUNTRACED)
        yield metadata, child
        child.kill()


@pytest.fixture
def limit_descriptors():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    yield lambda count: resource.setrlimit(resource.RLIMIT_NOFILE, (count, before[1]))
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.fixture
def stalled(frozen):
    """A request to a peer that was connected and then stopped, and that peer's process."""
    metadata, child = frozen
    child.send_signal(signal.SIGCONT)
    with Agent("near", transports="tcp") as near:
        peer = near.add_peer(metadata)
        request = near.request("read", near.allocate(4096), peer, peer.regions[0])
        child.send_signal(signal.SIGSTOP)
        os.waitpid(child.pid, os.WUNTRACED)
        yield request, child


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize(
    "wrap",
    [
        np.asarray,
        memoryview,
        lambda x: x.view([("Odd", "u2"), ("b", "u2")]),
        lambda x: x.view("datetime64[s]"),
        OnlyDLPack,
    ],
)
def test_every_kind_of_buffer_goes_both_ways(agents, wrap):
    a, b = agents
    ours, theirs = np.arange(3000, dtype=np.uint32), bytearray(12000)
    region = a.register(wrap(ours))
    b.register(theirs)
    peer = a.add_peer(b.metadata())
    a.write(region, peer, peer.regions[0], b"\0sent").finish()
    assert theirs == ours.tobytes()
    assert b.notifications(10) == [("a", b"\0sent")]
    a.read([ours[1:2], ours[:1]], peer, peer.regions[0][:8].blocks(4)).finish()
    assert list(ours[:3]) == [1, 0, 2]


def test_tensors_of_any_dtype_and_their_storage_stays(agent, torch):
    source = torch.arange(64, dtype=torch.bfloat16).reshape(8, 8).requires_grad_()
    target, scalar = (
        torch.zeros(8, 8, dtype=torch.bfloat16),
        torch.tensor(0.0, dtype=torch.bfloat16),
    )
    for tensor in (source, target, scalar):
        agent.register(tensor)
    agent.write([source, source[3, 3]], agent.itself, [target, scalar]).finish()
    assert torch.equal(source, target)
    assert scalar == 27
    with pytest.raises(RuntimeError, match="not resizable"):
        target.untyped_storage().resize_(0)
    with pytest.raises(gpuyard.InputError, match="not contiguous"):
        agent.register(target.T)
    freed = torch.ones(8)
    freed.untyped_storage().resize_(0)
    with pytest.raises(gpuyard.InputError, match="freed"):
        agent.register(freed)


def test_a_registration_keeps_its_buffer_and_no_longer(agent):
    array = np.ones(100)
    alive = weakref.ref(array)
    region = agent.register(array)
    request = agent.request("write", region[:8], agent.itself, region[8:16])
    del array
    gc.collect()
    assert alive() is not None
    region.deregister()
    assert alive() is None
    with pytest.raises(gpuyard.Error, match="deregistered"):
        request.post().finish()

    mapped = mmap.mmap(-1, 4096)
    with agent.register(mapped), pytest.raises(BufferError):
        mapped.close()
    mapped.close()
    with pytest.raises(ValueError, match="closed"):
        agent.register(mapped)


def test_a_registered_array_cannot_be_resized(agent):
    array = np.ones(100)
    with agent.register(array[10:]), pytest.raises(ValueError, match="cannot resize"):
        array.resize(1000, refcheck=False)
    array.resize(1000, refcheck=False)


def test_allocated_memory_outlives_its_agent():
    with Agent("a") as a, Agent("b") as b:
        theirs = np.frombuffer(b.allocate(1 << 20).memory, np.uint8)
        peer = a.add_peer(b.metadata())
        request = a.write(a.register(b"x" * 100), peer, peer.regions[0][:100])
        request.finish()
        assert request.route.transport == "shm"
    del a, b, peer, request
    gc.collect()
    assert theirs.sum() == 100 * ord("x")


def test_misuse_raises(agent):
    array, text = np.zeros((8, 8)), b"read-only"
    region, itself = agent.register(array), agent.itself
    agent.register(text)
    blocks = agent.prepare(region.blocks(8), itself)
    for call, kind, message in [
        (lambda: agent.register(array.T), ValueError, "not contiguous"),
        (lambda: agent.register(np.array([{}, {}])), ValueError, "dtype object"),
        (lambda: agent.register([1, 2]), TypeError, "buffer protocol"),
        (lambda: agent.register(b""), ValueError, "empty"),
        (lambda: agent.register(text, "read_write"), ValueError, "read-only"),
        (lambda: agent.read(text, itself, region[:9]), ValueError, "read-only"),
        (lambda: agent.write(region[:9], itself, text), ValueError, "read-only"),
        (lambda: agent.write(np.zeros(1), itself, region[:8]), gpuyard.NotRegistered, "no known"),
        (lambda: agent.write(region[:8], itself, region[:9]), ValueError, "9 on the remote"),
        (lambda: agent.request("send", region, itself, region), ValueError, "read, write"),
        (lambda: region[:513], ValueError, "not within"),
        (lambda: agent.select("write", blocks, np.ones(1), blocks, [0]), TypeError, "integers"),
        (lambda: agent.select("write", blocks, [-1], blocks, [0]), ValueError, "-1"),
        (lambda: agent.select("write", blocks, np.int8([-1]), blocks, [0]), ValueError, "negative"),
        (lambda: agent.select("write", blocks, [64], blocks, [0]), ValueError, "past the end"),
        (lambda: Descriptors.from_rows("host", np.ones((2, 4), int)), ValueError, "3 columns"),
        (lambda: agent.add_peer(b"\xff" * 99), ValueError, "metadata"),
    ]:
        with pytest.raises(kind, match=message):
            call()


def test_a_closed_agent_and_its_handles_raise(agent):
    region, itself = agent.allocate(64), agent.itself
    request = agent.request("write", region[:8], itself, region[8:16])
    agent.close()
    agent.close()
    for call in (agent.metadata, lambda: agent.allocate(1), itself.connect, agent.notifications):
        with pytest.raises(gpuyard.Error, match="closed"):
            call()
    with pytest.raises(gpuyard.Error, match="closed"):
        request.post().finish()


def test_closing_the_agent_ends_a_task_that_receives(agent):
    async def main():
        asyncio.get_running_loop().call_later(0.05, agent.close)
        await asyncio.wait_for(agent.receive(), 30)

    with pytest.raises(gpuyard.Error, match="closed"):
        asyncio.run(main())


def test_selects_strided_blocks_by_any_integer_array(agents):
    a, b = agents
    ours, theirs = np.arange(64, dtype=np.uint8).reshape(8, 8), np.zeros((8, 4), np.uint8)
    local = a.prepare(a.register(ours).blocks(4, stride=8))
    b.register(theirs)
    with MetadataServer(b, port=0) as server:
        peer = fetch_metadata(a, port=server.port)
    remote = a.prepare(peer.regions[0].blocks(4), peer)
    request = a.select("write", local, np.arange(8, dtype=np.int16)[::-2], remote, range(4))
    request.post().finish()
    assert np.array_equal(theirs[:4], ours[::-2, :4])
    assert (request.telemetry.nbytes, request.telemetry.descriptors) == (16, 4)


def test_files(agent, tmp_path):
    data = agent.register(b"0123456789")
    with open(tmp_path / "file", "wb") as file:
        agent.write(data, agent.itself, agent.register_file(file)[5:15]).finish()
    assert (tmp_path / "file").read_bytes() == b"\0" * 5 + b"0123456789"


def test_a_dropped_request_still_completes(agents):
    a, b = agents
    ours, theirs = a.register(np.ones(32 << 20, np.uint8)), np.zeros(32 << 20, np.uint8)
    b.register(theirs)
    peer = a.add_peer(b.metadata())
    a.write(ours, peer, peer.regions[0], "done")
    assert b.notifications(60)
    assert theirs.all()


def test_tasks_await_one_request_while_others_run(stalled):
    request, child = stalled

    async def finished():
        await request

    async def main():
        request.post()
        waiting = asyncio.gather(finished(), finished())
        await asyncio.sleep(0.05)
        assert not waiting.done()
        child.send_signal(signal.SIGCONT)
        await waiting

    asyncio.run(main())
    assert request.poll() is State.DONE


def test_cancelling_the_task_cancels_the_request(stalled):
    request, child = stalled
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(request.post(), 0.05))
    assert (request.poll(), request.fenced) == (State.CANCELLED, True)
    with pytest.raises(gpuyard.Timeout):
        request.post(timeout=0.05).finish()
    child.kill()
    with pytest.raises(gpuyard.PeerLost):
        request.post().finish()


def test_a_thousand_tasks_await_a_frozen_peer_with_few_descriptors(
    agent, frozen, limit_descriptors
):
    metadata, child = frozen
    local, peer = agent.allocate(4096), agent.add_peer(metadata)
    limit_descriptors(128)

    async def main():
        # The loop must run to resume the peer, so a call that blocked it would fail instead.
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(agent.write(local, peer, peer.regions[0]), 0.05)
        asyncio.get_running_loop().call_later(0.2, child.send_signal, signal.SIGCONT)
        writes = [agent.write(local, peer, peer.regions[0], b"done") for _ in range(1000)]
        await asyncio.gather(*writes)
        return {write.poll() for write in writes}

    assert asyncio.run(main()) == {State.DONE}


def test_running_out_of_descriptors_is_not_blamed_on_the_peer(agent, frozen, limit_descriptors):
    limit_descriptors(3)
    with pytest.raises(gpuyard.Error, match="ulimit -n") as failure:
        agent.add_peer(frozen[0]).connect()
    assert not isinstance(failure.value, gpuyard.PeerLost)


def test_a_second_thread_that_deregisters_waits_for_the_first(agent):
    region = agent.register(bytearray(8))
    program = (
        "import sys; from gpuyard.transfer import Agent; a = Agent('far');"
        "p = a.add_peer(bytes.fromhex(sys.argv[1])); a.write(a.allocate(8), p, p.regions[0]);"
        "print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", program, agent.metadata().hex()]
    with subprocess.Popen(command, stdin=-1, stdout=-1) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGSTOP)
        os.waitpid(child.pid, os.WUNTRACED)
        threads = [threading.Thread(target=region.deregister, args=[60]) for _ in range(2)]
        for thread in threads:
            thread.start()
            thread.join(0.2)
        waiting = [thread.is_alive() for thread in threads]
        child.kill()
    assert waiting == [True, True]


def test_a_wait_lets_other_threads_run(stalled):
    request, child = stalled
    threading.Timer(0.05, child.send_signal, [signal.SIGCONT]).start()
    started = time.monotonic()
    assert request.post()._native.wait(50) == State.DONE.value
    assert time.monotonic() - started < 50


def test_exit_is_clean_with_waiting_threads_and_forked_children(python):
    program = """
        import os, sys, threading, gpuyard
        from gpuyard.transfer import Agent
        agent = Agent("a")
        region = agent.register(bytearray(64))
        itself = agent.itself
        if os.fork() == 0:
            for call in (agent.metadata, itself.connect):
                try:
                    call()
                except gpuyard.Error as error:
                    print(error)
            sys.exit()
        print(os.wait()[1])
        def wait():
            while True:
                try:
                    agent.notifications(0.0001)
                except gpuyard.Error:
                    pass
        for _ in range(4):
            threading.Thread(target=wait, daemon=True).start()
    """
    assert python(program).splitlines() == [
        "this was made before a fork, and works only in the parent",
        "this was made before a fork, and works only in the parent",
        "0",
    ]


def test_the_kv_example():
    example = [sys.executable, "examples/python/kv_transfer.py"]
    assert "decode has 64 blocks" in subprocess.check_output(example, text=True, timeout=120)
