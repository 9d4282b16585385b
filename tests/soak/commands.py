"""The same work with the guards on and off. An empty actor is an unnamed user."""

import json

from world import FILES, PATIENCE

Words = list[str]
# Where a token goes: a file, and the line that it goes before. A new file has no such line.
Places = dict[str, str | None]
NO_SLOT = "{ echo no such slot >&2; exit 1; }"


def insertion(token: str, slot: str | None) -> str:
    return f"/^{slot}$/i{token}"


def editor(script: str, file: str) -> Words:
    """Unlike `sed` alone, it fails on a file that has lost its slots."""
    return ["sh", "-c", f"grep -qs slot {file} || {NO_SLOT}; exec sed -i '{script}' {file}"]


class Unguarded:
    """What a script would do without Interlock."""

    def wrap(self, actor: str, guard: Words, words: Words) -> Words:
        return words

    def git(self, actor: str, *words: str) -> Words:
        return ["git", *words]

    def apply(self, actor: str, token: str, places: Places, options: Words) -> tuple[Words, str]:
        """The command, and its input."""
        lines = [
            f"sed -i '{insertion(token, slot)}' {file}"
            if slot
            else f"mkdir -p new && echo '{token}' > {file}"
            for file, slot in places.items()
        ]
        return ["sh", "-e"], "\n".join(lines)

    def update(self, actor: str, file: str, script: str) -> Words:
        return editor(script, file)

    def commit(self, actor: str, message: str) -> Words:
        return self.git(actor, "commit", "-qam", message)

    def look(self, actor: str) -> Words:
        """Prints FILE:TOKEN for every token, at a moment when nothing is being written."""
        script = f"grep -rs ';$' {' '.join(FILES)} new landed || true"
        return self.wrap(actor, ["bulk"], ["sh", "-c", script])


class Guarded(Unguarded):
    def interlock(self, actor: str, *words: str) -> Words:
        return ["interlock", "--json", f"--as={actor}", *words]

    def wrap(self, actor: str, guard: Words, words: Words) -> Words:
        return self.interlock(actor, *guard, f"--wait={PATIENCE}", "--", *words)

    def git(self, actor: str, *words: str) -> Words:
        return self.interlock(actor, "git", *words)

    def apply(self, actor: str, token: str, places: Places, options: Words) -> tuple[Words, str]:
        edits = [
            {"op": "replace", "path": file, "old": slot, "new": f"{token}\n{slot}"}
            if slot
            else {"op": "write", "path": file, "content": f"{token}\n"}
            for file, slot in places.items()
        ]
        return self.interlock(actor, "apply", f"--wait={PATIENCE}", *options), json.dumps(
            {"edits": edits}
        )

    def update(self, actor: str, file: str, script: str) -> Words:
        # `grep` passes on every line, and fails if there is none.
        words = ["sh", "-c", f"sed '{script}' | grep '' || {NO_SLOT}"]
        return self.wrap(actor, ["update", file], words)

    def commit(self, actor: str, message: str) -> Words:
        return self.interlock(actor, "commit", "-m", message)
