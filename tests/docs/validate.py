"""usage: validate.py SCHEMA FILE...

Validates each file against the schema. A published schema allows fields that it does not describe,
since a release may add some. Here they are errors, so that the schema cannot fall behind.
"""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator


def closed(members):
    if "properties" in members:
        members.setdefault("additionalProperties", False)
    return members


schema = json.loads(Path(sys.argv[1]).read_text(), object_hook=closed)
Draft202012Validator.check_schema(schema)
errors = [
    f"{file}: {error.json_path}: {error.message[:300]}"
    for file in sys.argv[2:]
    for error in Draft202012Validator(schema).iter_errors(json.loads(Path(file).read_text()))
]
print("\n".join(errors[:20]))
sys.exit(1 if errors else 0)
