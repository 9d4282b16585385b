"""schema.py SCHEMA VALUES: prints why each value breaks its part of the schema."""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator

schema, values = (json.loads(Path(name).read_text()) for name in sys.argv[1:])
Draft202012Validator.check_schema(schema)
# What Interlock prints must have no key that its schema leaves out.
for name, definition in schema["$defs"].items():
    if "properties" in definition and (name == "Answer" or schema["title"] == "Outputs"):
        definition["additionalProperties"] = False

whole = Draft202012Validator(schema)


def errors(part, value):
    validator = whole.evolve(schema={"$ref": f"#{part}"})
    return "; ".join(error.message for error in validator.iter_errors(value))


print(json.dumps([errors(part, value) for part, value in values]))
