"""Builds the scratch copy that holds every mutant, less those that the compiler refuses."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from rewrite import Mutant, Probes, Rewrite, mutant_at, read_mutants

HERE = Path(__file__).parent
LINTS = "#![allow(warnings, unsafe_code, arithmetic_overflow, unconditional_panic)]\n"


@dataclass
class Build:
    mutants: list[Mutant]
    probes: list[str]
    # The unit tests and the suite.
    programs: dict[str, str]


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def mirror(files: dict[str, bytes], copy: Path) -> None:
    """Leaves equal files alone, so that Cargo does not build them again."""
    for path in [*copy.glob("src/**/*.rs"), *copy.glob("tests/**/*.rs")]:
        if str(path.relative_to(copy)) not in files:
            path.unlink()
    for name, content in files.items():
        path = copy / name
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            shutil.copymode(name if Path(name).exists() else HERE / "switch.rs", path)


def build(copy: Path, refused: dict[str, str]) -> Build:
    """`refused` has the digest of each mutant that is known not to compile, and gains the rest."""
    names = output("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split(
        "\0"
    )
    sources = {name: Path(name).read_bytes() for name in names if Path(name).is_file()}
    listed = json.loads(output("cargo", "mutants", "--list", "--json"))
    while True:
        mutants, probes, files = read_mutants(listed, sources), Probes(), dict(sources)
        for file in sorted({mutant.file for mutant in mutants}):
            own = [mutant for mutant in mutants if mutant.file == file]
            rewrite = Rewrite(sources[file], own, probes)
            unviable = {mutant.name for mutant in own if refused.get(mutant.name) == mutant.digest}
            files[file] = rewrite.result(unviable).encode()
        files["src/switch.rs"] = (HERE / "switch.rs").read_bytes()
        files["src/lib.rs"] = LINTS.encode() + sources["src/lib.rs"] + b"mod switch;\n"
        mirror(files, copy)

        # The library alone comes first: it finds the same errors as its tests would.
        _, errors = cargo(copy, files, "build", "--lib")
        if not errors:
            programs, errors = cargo(copy, files, "test", "--no-run", "--lib", "--test", "suite")
        if not errors:
            return Build(mutants, probes.names, programs)
        culprits = [mutants[number - 1] for number, _ in errors if number]
        if not culprits:
            sys.exit("".join(text for _, text in errors) + "these errors belong to no mutant")
        refused.update((mutant.name, mutant.digest) for mutant in culprits)
        print(
            f"{len({mutant.name for mutant in culprits})} more mutants do not compile", flush=True
        )


def cargo(
    copy: Path, files: dict[str, bytes], *arguments: str
) -> tuple[dict[str, str], list[tuple[int | None, str]]]:
    """Returns the test programs, and each error with the mutant that caused it."""
    options = [
        "--quiet",
        "--locked",
        "--all-features",
        "--message-format=json",
        "--target-dir=target",
    ]
    options += ["--config", "profile.dev.package.git-interlock.debug=0"]
    ended = subprocess.run(
        ["cargo", *arguments, *options], cwd=copy, capture_output=True, text=True
    )
    programs, errors = {}, []
    for message in map(json.loads, ended.stdout.splitlines()):
        if message.get("executable") and message["profile"]["test"]:
            programs["unit" if "lib" in message["target"]["kind"] else "suite"] = message[
                "executable"
            ]
        elif message["reason"] == "compiler-message" and message["message"]["level"] == "error":
            spans = sorted(message["message"]["spans"], key=lambda span: not span["is_primary"])
            spans += [span["expansion"]["span"] for span in spans if span["expansion"]]
            places = [(files.get(span["file_name"], b""), span["byte_start"]) for span in spans]
            culprit = next(filter(None, (mutant_at(*place) for place in places)), None)
            errors.append((culprit, message["message"]["rendered"]))
    if ended.returncode != 0 and not errors:
        sys.exit(ended.stderr)
    return programs, errors
