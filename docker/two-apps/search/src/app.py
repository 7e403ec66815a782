import json
from pathlib import Path

from berth_sdk import AppContext, BerthApp, define_app

INDEX = Path("/workspace/search/index")


def load() -> dict[str, list[str]]:
    """The words of each note, by title."""
    return json.loads(INDEX.read_text()) if INDEX.exists() else {}


def add(note: dict[str, str]) -> None:
    draft = INDEX.with_suffix(".new")
    draft.write_text(json.dumps(load() | {note["title"]: note["text"].lower().split()}))
    draft.replace(INDEX)


def find(request: dict[str, str]) -> dict[str, list[str]]:
    word = request["word"].lower()
    return {"titles": [title for title, words in load().items() if word in words]}


def subscribe(context: AppContext) -> None:
    context.context_bus.subscribe("note.saved", add)


def setup(app: BerthApp) -> None:
    app.on_agent_ready(subscribe)
    app.export("find", find)


app = define_app(setup)
