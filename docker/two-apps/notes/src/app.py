from pathlib import Path

from berth_sdk import AppContext, BerthApp, define_app

FOLDER = Path("/workspace/notes")


class Notes:
    context: AppContext

    def start(self, context: AppContext) -> None:
        self.context = context

    def save(self, request: dict[str, str]) -> dict[str, str]:
        # A title such as ../search/index is not caught here, but by the kernel.
        path = FOLDER / request["title"]
        path.write_text(request["text"])
        self.context.context_bus.publish("note.saved", request)
        return {"path": str(path)}


def setup(app: BerthApp) -> None:
    notes = Notes()
    app.on_agent_ready(notes.start)
    app.export("save", notes.save)


app = define_app(setup)
