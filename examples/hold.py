"""Appends a line to a file, as an edit: python3 hold.py FILE LINE."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE


@contextmanager
def hold(*arguments: str) -> Iterator[str]:
    """Holds `interlock edit …` or `interlock bulk …`, and yields the section.

    A child that has it in INTERLOCK_SECTION joins. If this process dies, the section ends.
    """
    command = ["interlock", *arguments, "--hold"]
    # Leaving this block closes the holder's stdin, and waits until it has left.
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE) as holder:
        assert holder.stdout
        line = holder.stdout.readline()
        if not line:
            raise subprocess.CalledProcessError(holder.wait(), command)
        yield json.loads(line)["section"]


if __name__ == "__main__":
    file, text = Path(sys.argv[1]), sys.argv[2]
    with hold("edit", "--wait=30s", f"--path={file}"):
        # No other writer of the file, and no `git switch`, comes between the read and the write.
        file.write_text(f"{file.read_text()}{text}\n")
