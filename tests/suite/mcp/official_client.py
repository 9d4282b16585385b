"""Drives every tool through the official client: official_client.py MODE VERSION."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from jsonschema import Draft202012Validator
from mcp import Client, StdioServerParameters


def sh(script):
    return subprocess.check_output(script, shell=True, text=True).strip()


async def main(mode, version):
    server = StdioServerParameters(
        command="interlock", args=["--as", "ann", "mcp"], env=dict(os.environ)
    )
    async with Client(server, mode=mode) as client:
        assert client.protocol_version == version, client.protocol_version
        assert "hint" in client.instructions
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        used = {name: set() for name in tools}

        async def call(tool, /, fails=None, **arguments):
            Draft202012Validator.check_schema(tools[tool].input_schema)
            Draft202012Validator(tools[tool].input_schema).validate(arguments)
            used[tool].update(["called", *arguments])
            result = await client.call_tool(tool, arguments)
            answer = result.structured_content
            assert result.is_error == bool(fails), answer
            assert answer.get("error", {}).get("code") == fails, answer
            return answer

        f = Path("f")
        read = await call("read", path="f", offset=2, limit=2)
        assert (read["content"], read["lines"], read["next_offset"]) == ("2\n3\n", 9, 4)
        saved = await call("checkpoint", action="save", label="start", pin=True)
        claim = await call("claim", globs=["f"], ttl="1h")
        edit = {"op": "replace", "path": "f", "old": "2", "new": "two", "expect": read["hash"]}
        guards = {"epoch": read["epoch"], "fence": claim["token"]}
        applied = await call("apply", edits=[edit], key="first", **guards)
        assert applied["files"][0]["hash"] == (await call("read", path="f"))["hash"]
        assert "read" in (await call("apply", "stale", edits=[edit]))["error"]["hint"].lower()

        status = await call("status")
        assert status["you"] == "ann" and status["claims"][0]["globs"] == ["f"]
        assert status["actors"] == [{"actor": "ann", "files": ["f"]}]
        await call("release", globs=["f"])
        sh("interlock --as bob update f -- sed s/9/nine/")

        await call("undo", id=applied["id"])
        assert "two" not in f.read_text() and "nine" in f.read_text()
        await call("undo")
        assert "two" in f.read_text()

        filters = {"paths": ["f"], "actor": "bob", "since": saved["id"], "limit": 1}
        (bobs,) = (await call("history", **filters))["events"]
        assert "+nine" in (await call("show", id=bobs["id"]))["diff"]
        assert (await call("blame", path="f"))["lines"] == [
            {"line": 2, "actor": "ann", "text": "two"},
            {"line": 9, "actor": "bob", "text": "nine"},
        ]
        preview = await call("undo", actor="bob", dry_run=True, skip_conflicts=True)
        assert "-nine" in preview["diff"] and "nine" in f.read_text()
        assert "-two" in (await call("restore", paths=["f"], at=saved["id"], dry_run=True))["diff"]
        await call("restore", "owned", paths=["f"], at=saved["id"])

        listed = await call("checkpoint", action="list")
        assert (listed["checkpoints"][0]["label"], saved["pinned"]) == ("start", True)
        assert "-two" in (await call("checkpoint", action="diff", id=saved["id"]))["diff"]
        restore = {"action": "restore", "id": saved["id"], "paths": ["f"]}
        assert (await call("checkpoint", **restore, dry_run=True))["files"][0]["path"] == "f"
        await call("checkpoint", "owned", **restore)

        tried = await call("try", command="grep -c two f; grep nine f >&2")
        assert (tried["exit_code"], tried["output"]) == (1, "1\n")
        assert (await call("try", command="grep two f", clean=True))["exit_code"] == 1
        assert (await call("try", command="grep nine f", actor="bob"))["exit_code"] == 0
        await call("try", "invalid", command="true", actor="nobody")
        assert (await call("try", command="! grep nine f", blame=True))["actors"] == ["bob"]
        sh("git clone -q --bare . ~/remote.git && git remote add origin ~/remote.git")
        sending = {"message": "Two", "onto": "two", "push": True, "pr": False}
        await call("land", "check_failed", **sending, check="grep nine f")
        assert (await call("land", **sending))["commit"] == sh("git -C ~/remote.git rev-parse two")
        sh("git worktree add -q ~/side && sed -i s/2/other/ ~/side/f")
        assert (await call("conflicts"))["conflicts"] == [
            {"between": ["side", "main"], "paths": ["f"]}
        ]
        sh("git worktree remove --force ~/side")

        commit = await call("commit", message="--amend is only text\n\nBody", paths=["f"])
        assert commit["id"] == sh("git rev-parse HEAD")
        assert sh("git log -1 --format=%B") == "--amend is only text\n\nBody"
        assert sh("git show HEAD:f | tr -d '\\n'") == "1two3456789"

        saved = await call("checkpoint", action="save")
        await call("apply", patch="*** Begin Patch\n*** Add File: new\n+x\n*** End Patch\n")
        assert Path("new").read_text() == "x\n"
        await call("undo", since=saved["id"])
        assert not Path("new").exists()

        await call("facts", action="put", key="-n", value="-3")
        sh("interlock --as bob facts put -- -n 10")
        assert (await call("facts", action="get", key="-n", merge="sum"))["facts"] == 7
        await call("facts", action="drop", key="-n")
        assert (await call("facts", action="get"))["facts"] == {"-n": {"bob": "10"}}

        assert (await call("inbox"))["outcomes"] == []
        worker = sh("interlock run --detach --name job -- sh -c 'exit 3'")
        sh("interlock worker wait job || true")
        (outcome,) = (await call("inbox"))["outcomes"]
        assert (outcome["worker"], outcome["state"], outcome["exit_code"]) == (worker, "failed", 3)
        assert (await call("inbox"))["outcomes"] == [] and worker in sh("interlock inbox --peek")
        await call("inbox", ack=outcome["id"])
        assert sh("interlock --json inbox --peek") == "[]"
        await call("inbox", "invalid", ack="--peek")

        sh("seq 250 | xargs touch")
        first = await call("status")
        assert "99" in (await call("more", cursor=first["more"]))["unowned"]

        for name, tool in tools.items():
            assert used[name] == {"called", *tool.input_schema["properties"]}, name
        print(*tools)


asyncio.run(main(*sys.argv[1:]))
