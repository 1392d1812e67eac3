"""usage: floors.py [CHECKOUT]

Checks that each folder of src/ includes only from lower floors. The floors are those of the table
in docs/architecture.md, so that the page stays true.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The folder of src/ that each entry of include/gpuyard/ belongs to.
PUBLIC = {
    "base": "deadline error finding pci_address reading verdict version",
    "node": "inventory root",
    "device": "buffer device device_info kernel queue",
    "clocks": "clock_lock gpu_choice measurement sample sampler validity",
    "doctor": "doctor",
    "solve": "solve",
    "transfer": "transfer",
    "prove": "prove",
}
OWNERS = {name: part for part, names in PUBLIC.items() for name in names.split()}


def read_floors(page: Path) -> dict[str, int]:
    rows = re.findall(r"^\| (\d+) \|([^|]*)\|", page.read_text(), re.MULTILINE)
    return {part: int(floor) for floor, cell in rows for part in re.findall(r"`(\w+)`", cell)}


def part_of(path: Path) -> str:
    """Of a path as an #include names it."""
    if path.parts[0] != "gpuyard":
        return path.parts[0]
    name = path.parts[1].removesuffix(".hpp")
    return OWNERS.get(name, f"gpuyard/{name}")


def faults(checkout: Path) -> Iterator[str]:
    floors = read_floors(checkout / "docs/architecture.md")
    for top in ("src", "include"):
        for file in sorted((checkout / top).rglob("*.[ch]pp")):
            name = file.relative_to(checkout)
            part = part_of(file.relative_to(checkout / top))
            if part not in floors:
                yield f"{part} has no floor in docs/architecture.md, or no owner in floors.py"
                continue
            for number, line in enumerate(file.read_text().splitlines(), 1):
                match = re.match(r'\s*#\s*include\s*["<]([^">]+/[^">]+)', line)
                if not match:
                    continue
                other = part_of(Path(match[1]))
                if other == "..":
                    yield f"{name}:{number}: name the header from src/, without '..'"
                elif other != part and floors.get(other, 0) >= floors[part]:
                    yield f"{name}:{number}: {other} is not on a floor below {part}"


if __name__ == "__main__":
    found = dict.fromkeys(faults(Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
    sys.exit("\n".join(found) or None)
