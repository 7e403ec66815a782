"""gRPC, with grpcio at both ends, through an inspected host that takes a credential."""

import subprocess
import sys

from harness.broker import API, GRANT

KEY = "sk-proj-RealValue0123456789_abcdefghij"

# With no serializers, a message is bytes.
SERVER = """
import concurrent.futures, grpc, sys

def key(context):
    return dict(context.invocation_metadata())["x-key"]

def unary(request, context):
    print(key(context), flush=True)
    context.set_trailing_metadata([("x-key", key(context))])
    return request + key(context).encode()

def squeeze(request, context):
    context.set_compression(grpc.Compression.Gzip)
    return key(context).encode() * 100

def fail(request, context):
    context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")

methods = {
    "Unary": grpc.unary_unary_rpc_method_handler(unary),
    "Fail": grpc.unary_unary_rpc_method_handler(fail),
    "Squeeze": grpc.unary_unary_rpc_method_handler(squeeze),
    "Delete": grpc.unary_unary_rpc_method_handler(unary),
    "Down": grpc.unary_stream_rpc_method_handler(lambda request, _: iter([request] * 100)),
    "Up": grpc.stream_unary_rpc_method_handler(lambda each, _: b"%d" % sum(map(len, each))),
    "Chat": grpc.stream_stream_rpc_method_handler(lambda each, _: (e.upper() for e in each)),
}
server = grpc.server(concurrent.futures.ThreadPoolExecutor(8))
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Mock", methods)])
pair = [open(path, "rb").read() for path in sys.argv[1:]]
server.add_secure_port("0.0.0.0:443", grpc.ssl_server_credentials([pair]))
server.start()
print("ready", flush=True)
sys.stdin.read()
"""

CLIENT = f"""
import grpc, json, os, queue

channel = grpc.secure_channel("{API}", grpc.ssl_channel_credentials())
options = {{"metadata": [("x-key", os.environ["API_KEY"])], "timeout": 30}}
seen = {{}}

for name in ("Delete", "Fail", "Squeeze"):
    try:
        channel.unary_unary("/Mock/" + name)(b"", **options)
    except grpc.RpcError as error:
        seen[name] = [error.code().name, error.details()]
reply, call = channel.unary_unary("/Mock/Unary").with_call(b"a" * 1000, **options)
seen["Unary"] = [reply[1000:].decode(), dict(call.trailing_metadata())["x-key"]]
seen["Down"] = sum(map(len, channel.unary_stream("/Mock/Down")(b"x" * 50_000, **options)))
seen["Up"] = int(channel.stream_unary("/Mock/Up")(iter([b"x" * 50_000] * 100), **options))

said = queue.Queue()
heard, seen["Chat"] = channel.stream_stream("/Mock/Chat")(iter(said.get, None), **options), []
for word in (b"one", b"two"):
    said.put(word)
    seen["Chat"].append(next(heard).decode())
said.put(None)
seen["Chat"] += list(heard)
print(json.dumps(seen | {{"key": os.environ["API_KEY"]}}))
"""


def test_unary_and_streaming_calls_work_under_rules_and_with_a_stand_in(box, lab):
    certificate, secret = lab.authority.issue(API)
    rules = [{"effect": "deny", "request": f"POST {API}/Mock/Delete", "message": "100% no"}]
    lab.manifest(GRANT, rules=rules, credentials={"API_KEY": [API]})
    box.use_venv("test")
    command = [sys.executable, "-c", SERVER, secret, certificate]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with box.network.outside.within(lambda: subprocess.Popen(command, **pipes)) as server:
        assert server.stdout.readline() == "ready\n"
        seen = box.python(CLIENT, env={"API_KEY": KEY}).ok().json()
        assert server.communicate("")[0] == f"{KEY}\n"
    stand_in = seen.pop("key")
    code, words = seen.pop("Delete")
    assert (code, words.endswith("100% no")) == ("PERMISSION_DENIED", True)
    assert "compressed reply" in seen.pop("Squeeze")[1]
    assert stand_in != KEY
    assert seen == {
        "Fail": ["NOT_FOUND", "no such thing"],
        "Unary": [stand_in, stand_in],
        "Down": 5_000_000,
        "Up": 5_000_000,
        "Chat": ["ONE", "TWO"],
    }
