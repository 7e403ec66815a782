"""A user's project in /workspace, and commands run in it with paths protected."""

import textwrap

USER = 1000
WORKSPACE = "/workspace"
CONTAINED = ("--containment", "workspace-write")
ALL_SETS = ("--protect", "git", "--protect", "tools", "--protect", "env")

# `sh -e` carries on after `! command`, whatever the command does.
NO = 'no() { if (eval "$1"); then echo "not refused: $1" >&2; exit 99; fi; }; '

# As Docker's seccomp profile does, this leaves no way to a mount namespace.
NO_NAMESPACES = r"""
import ctypes, os, platform, struct, sys
unshare = {"x86_64": 272, "aarch64": 97}[platform.machine()]
rows = [(0x20, 0, 0, 0), (0x15, 0, 1, unshare), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in rows))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(rows), ctypes.addressof(code)), 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""


class Project:
    """A repository with one commit, a hook, settings and an ignored .env. USER owns it all."""

    def __init__(self, box):
        self.box = box
        box.mkdir(WORKSPACE, owner=USER)
        box.mkdir("/home/user", owner=USER)
        box.env["HOME"] = "/home/user"
        box.write(
            "/home/user/.gitconfig",
            """
            [user]
            name = test
            email = test@example.com
            [init]
            defaultBranch = main
            [protocol "file"]
            allow = always
            """,
            owner=USER,
        )
        self.outside("""
            git init -q . && mkdir src .vscode
            echo one >README; echo one >src/file; echo {} >.vscode/tasks.json
            echo .env >.gitignore; echo KEY=secret >.env; echo KEY= >.env.example
            printf '#!/bin/sh\\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
            git add -A && git commit -qm one
        """)

    def read(self, name):
        return self.box.read(f"{WORKSPACE}/{name}")

    def path(self, name=""):
        return self.box.path(f"{WORKSPACE}/{name}")

    def names(self):
        return sorted(entry.name for entry in self.path().iterdir())

    def outside(self, script, **options):
        """What the user does, unconfined."""
        options = {"user": USER, "cwd": WORKSPACE} | options
        return self.box.plain("sh", "-ec", textwrap.dedent(script), **options).ok().out

    def start(self, *arguments, mounts=True, **options):
        options = {"user": USER, "cwd": WORKSPACE} | options
        before = () if mounts else ("python3", "-Sc", NO_NAMESPACES)
        return self.box.start_plain(*before, "agent-init", *CONTAINED, *arguments, **options)

    def run(self, *arguments, **options):
        return self.start(*arguments, **options).finish()

    def sh(self, script, *flags, **options):
        return self.run(*flags, "--", "sh", "-ec", NO + textwrap.dedent(script), **options)
