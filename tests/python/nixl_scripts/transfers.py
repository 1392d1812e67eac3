import numpy as np
from _common import End, complete, notifications, show, until

near, far = End("near", capture_telemetry=True), End("far", 100, num_threads=2)
a, b = near.agent, far.agent
show("peer's name", lambda: a.add_remote_agent(b.get_agent_metadata()))
show("again", lambda: a.add_remote_agent(b.get_agent_metadata()))
show("connect", lambda: a.make_connection("far"))

write = a.initialize_xfer("WRITE", near.blocks(1, 2), far.blocks(5, 3), b"far", "first")
show("handle", lambda: (bool(write), a.query_xfer_backend(write)))
show("not posted", lambda: a.check_xfer_state(write))
show("write", lambda: (complete(a, write), far.contents(), notifications(b)))
show("repost", lambda: (complete(a, write), notifications(b)))
show("repost with a message", lambda: (complete(a, write, b"\0second"), notifications(b)))
show("repost after that", lambda: (complete(a, write), notifications(b)))
telemetry = a.get_xfer_telemetry(write)
show("telemetry", lambda: (telemetry.totalBytes, telemetry.descCount))
show("times", lambda: 0 < telemetry.postDuration <= telemetry.xferDuration < telemetry.startTime)
show("cost", lambda: [type(part) for part in a.estimate_xfer_cost(write)])
show("release", lambda: (a.release_xfer_handle(write), a.release_xfer_handle(write)))

strided = np.array([[far.base, 4, 0, 8, 4], [far.base + 60, 4, 0, 4, 1]], np.uint64)
for name, indices in ("NIXL_INIT_AGENT", [15, 14]), ("", np.array([13, 12], np.int32)):
    local = a.prep_xfer_dlist(name, near.blocks(*range(16)))
    remote = a.prep_xfer_dlist("far", strided, "DRAM", ["UCX"])
    read = a.make_prepped_xfer("READ", local, indices, remote, np.array([3, 4]), b"read")
    show(f"strided read {name}", lambda r=read: (complete(a, r), near.contents(), notifications(b)))
    a.release_xfer_handle(read)
    a.release_dlist_handle(local)

joined = np.concatenate([[2], np.array([])])
local = a.prep_xfer_dlist("", near.blocks(*range(16)))
read = a.make_prepped_xfer("READ", local, joined, remote, joined)
show("indices that became floats", lambda: (complete(a, read), near.contents()))

twice = b.register_memory(far.registered)
a.add_remote_agent(b.get_agent_metadata())
b.deregister_memory(twice)
kept = a.initialize_xfer("WRITE", near.blocks(7), far.blocks(7), "far")
show("registered twice, deregistered once", lambda: (complete(a, kept), far.contents()))

a.register_memory([(0, 0, 0, "")], "DRAM")
local = a.prep_xfer_dlist("", [(0, 0, 0), (near.base, 4, 0)], "DRAM")
read = a.make_prepped_xfer("READ", local, [1], remote, [4])
show("beside an empty registration", lambda: (complete(a, read), near.contents()))

own = b.initialize_xfer("WRITE", far.blocks(0), far.blocks(1), "far")
show("to itself", lambda: (complete(b, own), far.contents()))
show("no telemetry", lambda: b.get_xfer_telemetry(own))

for message in (b"one", "two", b"three"):
    a.send_notif("far", message)
show("tag inside", lambda: until(lambda: b.check_remote_xfer_done("near", b"hre", [], False)))
show("tag first", lambda: [b.check_remote_xfer_done("near", tag) for tag in (b"wo", b"tw", b"tw")])
show("left over", lambda: (b.update_notifs(), b.get_new_notifs()))
b.send_notif("far", b"note")
show("a note to itself", lambda: notifications(b))
show("deregister", lambda: a.deregister_memory(near.registered))
print("> end", flush=True)
