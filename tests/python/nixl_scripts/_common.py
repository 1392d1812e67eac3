import time

import numpy as np
from nixl._api import nixl_agent, nixl_agent_config


def show(label, call):
    """Prints what the call returns, or the type of what it raises."""
    try:
        outcome = repr(call())
    except Exception as error:
        outcome = f"raises {type(error).__name__}"
    print(f"> {label}: {outcome}", flush=True)


def until(call):
    end = time.monotonic() + 30
    while not (result := call()) and time.monotonic() < end:
        time.sleep(0.001)
    return result


def complete(agent, handle, message=b""):
    state = agent.transfer(handle, message)
    while state == "PROC":
        state = agent.check_xfer_state(handle)
    return state


def notifications(agent):
    return until(agent.get_new_notifs)


class End:
    """An agent with 16 registered blocks of 4 bytes, each filled with its number plus `first`."""

    def __init__(self, name, first=0, **config):
        self.agent = nixl_agent(name, nixl_agent_config(**config))
        self.memory = np.arange(first, first + 16, dtype=np.uint8).repeat(4)
        self.base = self.memory.ctypes.data
        self.registered = self.agent.register_memory([(self.base, 64, 0, "")], "DRAM")

    def blocks(self, *numbers, size=4):
        return self.agent.get_xfer_descs([(self.base + 4 * n, size, 0) for n in numbers], "DRAM")

    def contents(self):
        return self.memory[::4].tolist()
