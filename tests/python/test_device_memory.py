"""On the double of NVIDIA's driver."""

import ctypes
import json
import os

import numpy as np
import pytest
from gpuyard.nixl import nixl_agent, nixl_agent_config
from gpuyard.transfer import Agent

SIZE = 3 << 20


@pytest.fixture
def pointer():
    cuda, context, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxPushCurrent_v2(context) == 0
    assert cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(SIZE)) == 0
    return address.value


class CudaTensor:
    """A DLPack tensor of bytes on the first CUDA device."""

    def __init__(self, address):
        self.shape = ctypes.c_int64(SIZE)
        device, rank_and_dtype = 2, 1 | 1 << 32 | 8 << 40 | 1 << 48
        fields = address, device, rank_and_dtype, ctypes.addressof(self.shape), 0, 0, 0, 0
        self.tensor = (ctypes.c_uint64 * 8)(*fields)

    def __dlpack__(self, **_):
        capsule = ctypes.pythonapi.PyCapsule_New
        capsule.restype = ctypes.py_object
        return capsule(self.tensor, b"dltensor", None)

    def __dlpack_device__(self):
        return 2, 0


def test_a_dlpack_tensor(pointer):
    sent, back = np.random.default_rng(1).bytes(SIZE), bytearray(SIZE)
    tensor = CudaTensor(pointer)
    with Agent("a") as agent:
        assert agent.register(tensor).descriptor.kind == "device"
        agent.write(agent.register(sent), agent.itself, tensor).finish()
        agent.read(agent.register(back), agent.itself, tensor).finish()
    assert back == sent


def test_posix_takes_vram(pointer, tmp_path):
    agent, saved = nixl_agent("a", nixl_agent_config(backends=["POSIX"])), os.urandom(SIZE)
    (tmp_path / "saved").write_bytes(saved)
    device = agent.register_memory([(pointer, SIZE, 3, "")], "VRAM").trim()
    for number, (operation, text) in enumerate(
        [("READ", "ro:{}/saved"), ("WRITE", "rw,create:{}/copy")]
    ):
        file = agent.register_memory([(0, SIZE, 1000 + number, text.format(tmp_path))], "FILE")
        handle = agent.initialize_xfer(operation, device, file.trim(), "a")
        state = agent.transfer(handle)
        while state == "PROC":
            state = agent.check_xfer_state(handle)
    assert (tmp_path / "copy").read_bytes() == saved


def test_vram_in_the_facade(pointer):
    a, b = nixl_agent("a"), nixl_agent("b")
    host = np.arange(2 * SIZE // 4, dtype=np.uint32).reshape(2, -1)
    a.register_memory([(host.ctypes.data, host.nbytes, 0, "")], "DRAM")
    device = b.register_memory([(pointer, SIZE, 0, "")], "VRAM").trim()
    a.add_remote_agent(b.get_agent_metadata())
    for operation, row in ("WRITE", host[0]), ("READ", host[1]):
        local = a.get_xfer_descs([(row.ctypes.data, SIZE, 0)], "DRAM")
        handle = a.initialize_xfer(operation, local, device, "b")
        state = a.transfer(handle)
        while state == "PROC":
            state = a.check_xfer_state(handle)
    assert np.array_equal(host[1], np.arange(SIZE // 4))


def test_a_read_that_is_stuck_in_the_driver_keeps_its_handle(python):
    doubles = json.loads(os.environ["GPUYARD_GPU_DOUBLES"])
    doubles["cuda"][0] |= {"fault": "hang", "fault_in": "upload"}
    program = """
        import ctypes, os
        import numpy as np, pytest
        from gpuyard import nixl
        cuda, context, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
        cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        cuda.cuCtxPushCurrent_v2(context)
        cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(64))
        agent, host = nixl.nixl_agent("a"), np.zeros(64, np.uint8)
        device = agent.register_memory([(address.value, 64, 0, "")], "VRAM").trim()
        source = agent.register_memory([(host.ctypes.data, 64, 0, "")], "DRAM").trim()
        handle = agent.initialize_xfer("READ", device, source, "a")
        with pytest.raises(nixl.nixlBackendError, match="may still land"):
            state = agent.transfer(handle)
            while state == "PROC":
                state = agent.check_xfer_state(handle)
        for _ in range(2):
            with pytest.raises(nixl.nixlBackendError, match="stuck in the kernel or a driver"):
                agent.release_xfer_handle(handle)
        os._exit(0)  # the GPU never comes back
    """
    python(program, GPUYARD_GPU_DOUBLES=json.dumps(doubles), GPUYARD_TRANSFER_TIMEOUT="0.3")
