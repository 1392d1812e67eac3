import os
from pathlib import Path

from _common import End, complete, show

end = End("store", backends=["POSIX"])
agent = end.agent
fd = os.open("by-descriptor", os.O_RDWR | os.O_CREAT, 0o600)


def move(operation, blocks, places, number):
    remote = agent.get_xfer_descs([(4 * place, 4, number) for place in places], "FILE")
    handle = agent.initialize_xfer(operation, end.blocks(*blocks), remote, "store")
    return complete(agent, handle), agent.query_xfer_backend(handle)


for name, row in {
    "by-descriptor": (0, 64, fd, ""),
    "by-path": (0, 64, 77, "rw,create:by-path"),
}.items():
    registered = agent.register_memory([row], "FILE", ["POSIX"])
    show(f"write {name}", lambda r=row: move("WRITE", [7, 8, 9], [2, 0, 1], r[2]))
    show("contents", lambda n=name: list(Path(n).read_bytes()[::4]))
    show("read", lambda r=row: (move("READ", [0, 1], [2, 1], r[2]), end.contents()))
    show("past the region", lambda r=row: move("WRITE", [0], [16], r[2]))
    show("deregister", lambda r=registered: agent.deregister_memory(r))
    show("after that", lambda r=row: move("READ", [0], [0], r[2]))

show("a missing path", lambda: agent.register_memory([(0, 4, 5, "ro:missing")], "FILE"))
agent.register_memory([(0, 0, fd, "")], "FILE")
show("a region with no length", lambda: move("WRITE", [3], [100], fd))
found = agent.query_memory([(0, 0, 0, name) for name in ("by-path", "missing")], "POSIX", "FILE")
show("query", lambda: (sorted(found[0]), found[0]["size"], found[0]["mode"], found[1]))
print("> end", flush=True)
