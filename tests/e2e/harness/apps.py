"""Containers with several apps."""

import json
from pathlib import Path

NODE_RUNTIME = Path(__file__).with_name("runtime.js")

# Root with the four capabilities that agent-init asks for, and none of Docker's other defaults.
FEWEST_CAPABILITIES = ["setpriv", "--bounding-set", "-all,+setuid,+setgid,+chown,+kill"]


def list_app(box, name, *capabilities, **keys):
    """Adds an app to BERTH_APPS, and returns its folder."""
    folder = f"/app/apps/{name}"
    box.manifest(*capabilities, name=name, folder=folder, **keys)
    others = [app for app in json.loads(box.env.get("BERTH_APPS", "[]")) if app["name"] != name]
    box.env["BERTH_APPS"] = json.dumps([*others, {"name": name, "workingDir": folder}])
    return folder


def shell_app(box, name, script, *capabilities, **keys):
    """An app of BERTH_APPS can only run a runtime, so the script poses as Node."""
    folder = list_app(box, name, *capabilities, runtime="node", **keys)
    box.write("/usr/local/bin/node", "#!/bin/sh\n. ./app.sh\n", mode=0o755)
    box.write(f"{folder}/app.sh", script)


def node_app(box, name, *capabilities, **keys):
    folder = list_app(box, name, *capabilities, runtime="node", **keys)
    box.write(f"{folder}/node_modules/@berthos/sdk/dist/runtime.js", NODE_RUNTIME.read_text())


def start_ready(box, *flags, command=(), **options):
    """Boots, and returns once every app has said what Berth's runtimes say."""
    running = box.start_plain(*command, "agent-init", *flags, **options)
    for app in json.loads(box.env["BERTH_APPS"]):
        running.wait_for(f'"{app["name"]}" ready')
    return running


def request(export, **arguments):
    return json.dumps({"id": "1", "export": export, "input": arguments}) + "\n"


def rpc(running, app, export, **arguments):
    """The whole reply, by way of --rpc."""
    return running.ask("--rpc", app, input=request(export, **arguments)).ok().json()
