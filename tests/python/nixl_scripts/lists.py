import pickle

import nixl
import numpy as np
from _common import show
from nixl import _bindings as b

agent = nixl.nixl_agent("a", nixl.nixl_agent_config(backends=[]))
rows = [(1000, 105, 0), (2000, 30, 1)]
tagged = [(*row, tag) for row, tag in zip(rows, ("x", b"\xff"))]
array = np.array(rows, np.uint64)


def facts(descs):
    """NIXL 1.5 checks no index, so iterating over one of its lists would crash."""
    if descs is None:
        return None
    return type(descs).__name__, descs.getType().name, [descs[i] for i in range(descs.descCount())]


for method in ("get_xfer_descs", "get_reg_descs"):
    for label, arguments in {
        "triples": (rows, "DRAM"),
        "quadruples": (tagged, "cuda"),
        "no type": (rows,),
        "bad type": (array, "V-RAM"),
        "array": (array, "FILE"),
        "signed array": (array.astype(np.int64), "OBJ"),
        "float array": (array.astype(float), "DRAM"),
        "strided array": (np.repeat(array, 2, 0)[::2], "DRAM"),
        "two columns": (array[:, :2], "DRAM"),
        "no rows": ([], "DRAM"),
        "lists": ([[1, 2, 3]], "DRAM"),
        "numpy numbers": ([tuple(array[0])], "DRAM"),
        "a transfer list": (b.nixlXferDList(b.BLK_SEG, rows),),
        "a registration list": (b.nixlRegDList(b.DRAM_SEG, tagged),),
    }.items():
        show(f"{method} {label}", lambda m=method, a=arguments: facts(getattr(agent, m)(*a)))
show("remote", lambda: facts(agent.get_remote_descs([(1, 2, 3, "peer")], "VRAM")))

for kind, given in (b.nixlXferDList, rows), (b.nixlRegDList, tagged):
    descs = kind(b.DRAM_SEG, given)
    for label, call in {
        "sized": lambda d: type(d)(b.DRAM_SEG, 2).descCount(),
        "sized by name": lambda d: type(d)(b.DRAM_SEG, init_size=2).descCount(),
        "pickled": lambda d: facts(pickle.loads(pickle.dumps(d))),
        "serialized": lambda d: facts(agent.deserialize_descs(agent.get_serialized_descs(d))),
        "equal": lambda d, g=given: [d == type(d)(seg, g) for seg in (b.DRAM_SEG, b.VRAM_SEG)],
        "trim": lambda d: facts(d.trim()),
        "index": lambda d: d.index(d[1]),
        "absent": lambda d: d.index((9, *d[1][1:])),
        "set": lambda d: (d.__setitem__(1, d[0]), facts(d)),
        "append": lambda d: (d.append(d[0]), d.addDesc(d[1]), facts(d)),
        "remove": lambda d: (d.remDesc(0), facts(d)),
        "remove past the end": lambda d: d.remDesc(9),
        "clear": lambda d: (d.clear(), d.isEmpty(), bool(d)),
    }.items():
        show(f"{kind.__name__} {label}", lambda c=call, d=descs: c(d))

for name in sorted(dir(b)):
    if name.endswith("_SEG") or (name.startswith("NIXL_") and name != "NIXL_INIT_AGENT"):
        show(name, lambda n=name: int(getattr(nixl, n) if "SYNC" not in n else getattr(b, n)))
    elif name.endswith("Error"):
        show(name, lambda n=name: getattr(nixl, n).__bases__)
for layer in (nixl.nixl_agent, b.nixlAgent):
    show(layer.__name__, lambda c=layer: [n for n in dir(c) if n[0] != "_" and n != "native"])
print("> end", flush=True)
