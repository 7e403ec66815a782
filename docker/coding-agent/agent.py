#!/usr/bin/env python3
"""usage: agent TASK [URL]

Asks a model for a patch to the repository in /workspace, and pushes it to the branch "agent" if the
tests pass. With URL, it works on a clone of that. It knows nothing of agent-init: GIT_TOKEN and
MODEL_API_KEY hold stand-ins, which the broker swaps for the real values on the way out.
"""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

MODEL_URL = "https://model.example.com/v1/chat/completions"
INDEX_URL = "https://packages.example.com/simple"
VENV = Path.home() / "venv"
GIT_SETTINGS = [
    "credential.helper=!f() { echo username=agent; echo password=$GIT_TOKEN; }; f",
    "user.name=Agent",
    "user.email=agent@example.com",
]


def run(*command: str | Path, text: str | None = None) -> str:
    done = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}agent: {command[0]} failed with status {done.returncode}")
    return done.stdout


def git(*arguments: str, text: str | None = None) -> str:
    settings = [word for setting in GIT_SETTINGS for word in ("-c", setting)]
    return run("git", *settings, *arguments, text=text)


def ask_for_patch(task: str) -> str:
    names = git("ls-files", "-z", "*.py").split("\0")[:-1]
    sources = "".join(f"--- {name}\n{Path(name).read_text()}\n" for name in names)
    prompt = f"{task}\nAnswer with a unified diff and nothing else.\n\n{sources}"
    body = {"model": os.environ.get("MODEL"), "messages": [{"role": "user", "content": prompt}]}
    headers = {
        "Authorization": f"Bearer {os.environ['MODEL_API_KEY']}",
        "Content-Type": "application/json",
    }
    request = urllib.request.Request(MODEL_URL, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as reply:
        return str(json.load(reply)["choices"][0]["message"]["content"])


def main(task: str, url: str | None = None) -> None:
    os.chdir("/workspace")
    if url:
        git("clone", url, "clone")  # The sandbox lets no one make /workspace/.git.
        os.chdir("clone")
    git("apply", "--index", text=ask_for_patch(task))

    # From here on, code that the model wrote is running.
    run(sys.executable, "-m", "venv", VENV)
    if Path("requirements.txt").exists():
        run(VENV / "bin/pip", "install", "--index-url", INDEX_URL, "-r", "requirements.txt")
    run(VENV / "bin/python", "-m", "unittest")
    git("commit", "--message", task)
    git("push", "origin", "HEAD:refs/heads/agent")


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
