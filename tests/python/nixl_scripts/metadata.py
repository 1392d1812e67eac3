import os

import numpy as np
from _common import End, complete, notifications, show, until


def exchange(near, far, to_near, to_far):
    """The last two are the arguments that name each end's listener, or none for etcd."""
    a, b = near.agent, far.agent
    show("unknown at first", lambda: a.check_remote_metadata(b.name))
    if to_far:
        a.send_local_metadata(**to_far)
    else:
        a.send_local_metadata()
        b.send_local_metadata()
        b.fetch_remote_metadata(a.name)
    a.fetch_remote_metadata(b.name, **to_far)
    show("fetched", lambda: until(lambda: a.check_remote_metadata(b.name, far.blocks(0))))
    show("sent", lambda: until(lambda: b.check_remote_metadata(a.name)))
    handle = a.initialize_xfer("READ", near.blocks(0), far.blocks(9), b.name, b"read")
    show("read", lambda: (complete(a, handle), near.contents()[0], notifications(b)))

    more = np.zeros(64, np.uint8)
    later = b.register_memory([(more.ctypes.data, 64, 0, "")], "DRAM")
    show("a later region", lambda: a.check_remote_metadata(b.name, later.trim()))
    b.send_partial_agent_metadata(later, True, ["UCX"], label="later", **to_near)
    if not to_near:
        a.fetch_remote_metadata(b.name, label="later")
    show("sent apart", lambda: until(lambda: a.check_remote_metadata(b.name, later.trim())))
    show("the first stays", lambda: a.check_remote_metadata(b.name, far.blocks(0)))

    a.release_xfer_handle(handle)
    b.invalidate_local_metadata(**to_near)
    show("withdrawn", lambda: until(lambda: not a.check_remote_metadata(b.name)))


ports = [20000 + os.getpid() % 5000 * 2 + n for n in (0, 1)]
listening = [
    End(name, first, enable_listen_thread=True, listen_port=port)
    for name, first, port in zip(("near", "far"), (0, 100), ports)
]
exchange(*listening, *({"ip_addr": "127.0.0.1", "port": port} for port in ports))

by_hand = End("by hand").agent
far = listening[1]
partial = far.agent.get_partial_agent_metadata(far.registered, True, ["UCX"])
show("partial by hand", lambda: by_hand.add_remote_agent(partial))
show("its region", lambda: by_hand.check_remote_metadata("far", far.blocks(15)))

os.environ["NIXL_ETCD_ENDPOINTS"] = os.environ["TEST_ETCD"]
exchange(End("one"), End("two", 100), {}, {})
print("> end", flush=True)
