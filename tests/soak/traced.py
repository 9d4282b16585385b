"""A third checkout, like the desk, with `setup --trace`.

No command names the file that it appends to, and some leave a job behind or are killed. Still every
line that was traced must have its author as its owner. A command is not traced if its first hook
was killed, and then neither is any other that it might be.
"""

import json
from collections.abc import Iterator

import chaos
from desk import USER, Desk, Player
from world import Step, Violation, World

APPEND = """sleep "$3"; echo "$1" >> "$2.txt"
filters() { grep Seccomp_filters "/proc/$1/status"; }
[ "$(filters $$)" = "$(filters "$CLAUDE_PID")" ] || echo "$1" >> ~/traced-lines
"""


def folders(world: World) -> list[str]:
    """Tracing is for all agents of a user, so these have folders of their own."""
    names = ["XDG_DATA_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR"]
    return [f"{name}={world.folder}/traced/{name}" for name in names]


def can_trace(world: World) -> bool:
    said = world.output("env", *folders(world), "interlock", "setup", "claude", "--trace")
    return "untraced here" not in said


class TracedDesk(Desk):
    name = "traced-desk"
    needed = Desk.needed | {"traced"}

    def __init__(self, world: World, seed: int) -> None:
        super().__init__(world, seed)
        (world.folder / "append").write_text(APPEND)
        (world.folder / "traced-lines").touch()

    def player(self, agent: str, thread: str, seed: int) -> Player:
        return TracedPlayer(self, agent, thread, seed)

    def check(self) -> Iterator[Violation]:
        yield from super().check()
        traced = set((self.world.folder / "traced-lines").read_text().split())
        self.outcomes["traced"] = len(traced)
        for file in sorted({file for file, _ in self.lines} - {USER}):
            blame = ["interlock", "-C", str(self.top), "--json", "blame", file]
            for line in json.loads(self.world.output(*blame)):
                if line["text"] in traced:
                    yield Violation("unowned write", f"no sweep has taken {line} of {file}")


class TracedPlayer(Player):
    program = "bash"

    def __init__(self, desk: Desk, agent: str, thread: str, seed: int) -> None:
        super().__init__(desk, agent, thread, seed)
        start_up = desk.world.folder / "traced/XDG_DATA_HOME/interlock/shell/env.sh"
        self.environment += [*folders(desk.world), f"BASH_ENV={start_up}"]

    def shell(self, kind: str, script: str, fate: str | None = None) -> bool:
        # Subagents that run the very same command at once cannot be told apart.
        return super().shell(kind, f": {self.token()}x; {script}", fate)

    def execute(self, step: Step) -> None:
        step.fate = chaos.draw_fate(self.dice) if "flock" in step.words[-1] else ""
        super().execute(step)

    def append(self) -> None:
        line, name = self.token(), f"{self.agent}-{self.thread}"
        script = f"sh ~/append {line} {name} {self.dice.random():.2f}"
        # A job has the command's output open, so it is waited for here and not by the shell.
        if self.shell("traced", script + self.dice.choice(["", "", " &"])):
            self.desk.authors[line] = self.name
        self.desk.lines.append((f"{name}.txt", line))
