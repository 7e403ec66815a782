"""The manual's fenced blocks, and a shell that types them in as a reader would."""

import json
import re
from dataclasses import dataclass

from .box import REPO
from .mocks import Handler, Origin, Reply, hello
from .process import PATIENCE, eventually

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (REPO / "docs").glob("*.md"))]
ON_DOCKER_PAGES = ["docs/apps.md", "docs/coding-agent.md", "docs/from-berth.md"]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
API_KEY = "sk-0123456789abcdefghij"
STAND_IN = re.compile(rf"(?!{API_KEY})sk-\w{{20}}")


@dataclass
class Block:
    language: str
    text: str

    @property
    def file_name(self):
        """A block whose first line is a comment such as `# berth.yml` is that file."""
        found = re.match(r"# (Dockerfile|[\w-]+\.\w+)\n", self.text)
        return found and found[1]

    def steps(self):
        """Each command after a `$ `, and the output that is shown for it."""
        return re.findall(r"(?m)^\$ ((?:.*[\\|]\n)*.*)\n((?:(?!\$ ).*\n)*)", self.text)


def blocks(page, *languages):
    found = [Block(*each) for each in FENCED.findall((REPO / page).read_text())]
    return [block for block in found if not languages or block.language in languages]


def is_as_shown(output, shown):
    """A line of "..." stands for any lines, and one stand-in for any other."""
    output, shown = (STAND_IN.sub("STAND-IN", text) for text in (output, shown))
    parts = [
        r"(.*\n)*" if line == "..." else re.escape(line) + r" *\n" for line in shown.splitlines()
    ]
    return re.fullmatch("".join(parts), output) is not None


def replaced(text, replacements):
    for pattern, replacement in replacements.items():
        text = re.sub(pattern, replacement, text)
    return text


class Reader:
    """Types into one bash, so that a folder or an alias lasts from block to block.

    `typed` maps a regular expression in a command to what the test has in its place, such as an
    image's name. `printed` does the same for the output.
    """

    def __init__(self, bash, typed=None, printed=None, patience=PATIENCE):
        self.bash, self.typed, self.printed = bash, typed or {}, printed or {}
        self.patience = patience
        bash.send("exec 2>&1; shopt -s expand_aliases\n")

    def type(self, command):
        """Returns the exit status, and stdout and stderr together."""
        command, start = replaced(command, self.typed), len(self.bash.out)
        self.bash.send(f"{{ {command}\n}} </dev/null; printf '\\0%s\\n' $?\n")
        end = re.compile(r"(?s)(.*)\0(\d+)\n")
        ended = eventually(lambda: end.match(self.bash.out, start), command, self.patience)
        output, status = ended.groups()
        return int(status), replaced(output, self.printed) + "\n" * (output[-1:] not in "\n")

    def follow(self, page, repeated=(), left_out=()):
        """Saves the page's files and runs its commands. One that shows no output must succeed.

        A command with one of `repeated` in it waits for an event, and runs until it is as shown.
        """
        wrong = []
        for block in blocks(page):
            if block.file_name:
                assert self.type(f"cat >{block.file_name} <<'END'\n{block.text}END") == (0, "")
            for command, shown in block.steps() if block.language == "console" else ():
                if any(text in command for text in left_out):
                    continue
                if any(text in command for text in repeated):
                    self.repeat(command, shown)
                    continue
                status, output = self.type(command)
                if not is_as_shown(output, shown) or (status and shown in ("", "...\n")):
                    wrong.append(f"$ {command}\n{output}(status {status})\n")
        assert not wrong, f"{page} shows something else for:\n" + "\n".join(wrong)

    def repeat(self, command, shown):
        outputs = []

        def matches():
            outputs.append(self.type(command)[1])
            return is_as_shown(outputs[-1], shown)

        try:
            eventually(matches)
        except AssertionError:
            raise AssertionError(f"the manual differs from:\n$ {command}\n{outputs[-1:]}") from None


def model_api(request):
    """Takes only the real key. Its model answers every prompt with the same new file."""
    if request.headers["Authorization"] != f"Bearer {API_KEY}":
        return Reply(status=401)
    text = "test_sum.py\n```\n<<<<<<< SEARCH\n=======\nassert 1 + 1 == 2\n>>>>>>> REPLACE\n```\n"
    choice = {"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    events = f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n"
    return Reply(events, headers={"Content-Type": "text/event-stream"})


def serve_the_web(listener, authority):
    """An upstream proxy that dials nothing, and itself answers for every host that pages name.

    Behind one, the pages' manifests need no grant of the mocks' private addresses.
    """
    tls = authority.server("api.openai.com", "example.com", "example.org", "*.example.com")

    def respond(request):
        if request.method != "CONNECT":
            return (model_api if request.headers["Host"] == "api.openai.com" else hello)(request)
        request.connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with tls.wrap_socket(request.connection, server_side=True) as secured:
            Handler(secured, request.peer, origin)
        return None

    origin = Origin(listener, respond)
    return origin
