import numpy as np
from _common import End, complete, show
from nixl._api import nixl_agent, nixl_agent_config

near, far = End("near"), End("far")
a, b = near.agent, far.agent
a.add_remote_agent(b.get_agent_metadata())
here, there = near.blocks(0, 1), far.blocks(0, 1)
local, remote = a.prep_xfer_dlist("", here), a.prep_xfer_dlist("far", there)
bare = nixl_agent("bare", nixl_agent_config(backends=["UVX"]))


def write(*arguments, **options):
    return complete(a, a.initialize_xfer("WRITE", *arguments, **options))


def select(*arguments):
    return complete(a, a.make_prepped_xfer("WRITE", *arguments))


for label, call in {
    "no name": lambda: nixl_agent(""),
    "bad sync mode": lambda: nixl_agent_config(sync_mode=1),
    "skipped back end": lambda: bare.backends,
    "unknown back end": lambda: a.create_backend("UVX"),
    "back end twice": lambda: a.create_backend("UCX"),
    "its parameters": lambda: (a.get_plugin_params("UVX"), a.get_backend_mem_types("POSIX")),
    "parameter that is no string": lambda: bare.create_backend("UCX", {"num_threads": 2}),
    "kinds of memory": lambda: sorted(a.get_plugin_mem_types("UCX")),
    "defaults": lambda: [sorted(a.get_plugin_params(p).items()) for p in ("UCX", "POSIX")],
    "register with no back end": lambda: bare.register_memory(near.registered),
    "register a file with UCX": lambda: a.register_memory([(0, 8, 1, "")], "FILE"),
    "register with an absent back end": lambda: a.register_memory(near.registered, None, ["POSIX"]),
    "register triples": lambda: a.register_memory([(1, 2, 3)], "DRAM"),
    "deregister the unknown": lambda: a.deregister_memory(far.registered),
    "query an absent back end": lambda: a.query_memory(near.registered, "POSIX"),
    "query UCX": lambda: a.query_memory(near.registered, "UCX"),
    "bad operation": lambda: a.initialize_xfer("SEND", here, there, "far"),
    "unknown peer": lambda: write(here, there, "nobody"),
    "counts differ": lambda: write(here, far.blocks(0), "far"),
    "sizes differ": lambda: write(here, far.blocks(0, 1, size=2), "far"),
    "local not registered": lambda: write(there, there, "far"),
    "remote past its region": lambda: write(here, far.blocks(0, 16), "far"),
    "tuples for a list": lambda: write([(near.base, 4, 0)], there, "far"),
    "prepare for nobody": lambda: a.prep_xfer_dlist("nobody", there),
    "prepare the unregistered": lambda: a.prep_xfer_dlist("far", here),
    "strided with no type": lambda: a.prep_xfer_dlist("", np.ones((1, 5), np.uint64)),
    "index past the end": lambda: select(local, [2], remote, [0]),
    "negative index": lambda: select(local, [0], remote, [-1]),
    "index counts differ": lambda: select(local, [0, 1], remote, [0]),
    "no indices": lambda: select(local, [], remote, []),
    "sides swapped": lambda: select(remote, [0], local, [0]),
    "notify nobody": lambda: a.send_notif("nobody", b"x"),
    "connect to nobody": lambda: a.make_connection("nobody"),
    "garbage for metadata": lambda: a.add_remote_agent(b"garbage"),
    "its own metadata": lambda: a.add_remote_agent(a.get_agent_metadata()),
    "partial metadata of the unknown": lambda: a.get_partial_agent_metadata(far.registered, True),
    "remove nobody": lambda: a.remove_remote_agent("nobody"),
    "remove itself": lambda: a.remove_remote_agent("near"),
    "publish with no etcd": a.send_local_metadata,
    "fetch with no etcd": lambda: a.fetch_remote_metadata("far"),
}.items():
    show(label, call)

stale = a.initialize_xfer("WRITE", here, there, "far")
show("remove", lambda: (a.remove_remote_agent("far"), a.check_remote_metadata("far")))
show("post after removal", lambda: a.transfer(stale))
show("select after removal", lambda: select(local, [0], remote, [0]))
print("> end", flush=True)
