"""The app signs with a stand-in for an AWS secret, and the broker signs again with the real one."""

import socket
import textwrap
import threading

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import eventually
from harness.aws import Aws
from harness.broker import OTHER
from harness.mocks import Reply

S3, BEDROCK = "bucket.s3.eu-west-1.amazonaws.com", "bedrock-runtime.eu-west-1.amazonaws.com"
KEY_ID, SECRET = "AKIAEXAMPLEKEYID0000", "real/secret+0123456789abcdefghijklmnopqr"
TOKEN = "real/session+token=" * 20
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
MIB = 1 << 20
PRELUDE = """
import boto3, botocore.config, hashlib, json, os
once = botocore.config.Config(retries={"total_max_attempts": 1})
s3, bedrock = (boto3.client(name, "eu-west-1", config=once) for name in ("s3", "bedrock-runtime"))
"""


def serve(lab, aws, names=("AWS_SECRET_ACCESS_KEY",), **sandbox):
    lab.box.hosts(S3, BEDROCK, OTHER)
    lab.box.env |= KEYS
    credentials = dict.fromkeys(names, ["*.amazonaws.com"])
    lab.manifest("network:host:*", credentials=credentials, **sandbox)
    return lab.tls_origin(aws, tls=lab.authority.server(S3, BEDROCK, OTHER))


def boto3(box, code, **options):
    box.use_venv("test")
    return box.python(PRELUDE + textwrap.dedent(code), **options).ok()


def signed(secret, host=BEDROCK, body="{}", key_id=KEY_ID, **headers):
    """The arguments of Client.request() for a call of Bedrock."""
    request = AWSRequest("POST", f"https://{host}/model/m/invoke", headers, body)
    SigV4Auth(Credentials(key_id, secret), "bedrock", "eu-west-1").add_auth(request)
    return "/model/m/invoke", *(f"{name}: {value}" for name, value in request.headers.items())


def post(client, arguments, body="{}"):
    return client.request(*arguments, method="POST", body=body)


def test_boto3_stores_lists_and_fetches_objects(box, lab):
    aws = Aws({KEY_ID: SECRET})
    serve(lab, aws, rules=[{"effect": "deny", "request": "DELETE *"}])
    keys = ["logs//2026/a.txt", "a b+c/é~!*.txt", "a/../b/./c/"]
    result = boto3(
        box,
        f"""
        print(os.environ["AWS_SECRET_ACCESS_KEY"])
        for key in {keys}:
            body = key.encode() * 200_000
            s3.put_object(Bucket="bucket", Key=key, Body=body, Metadata={{"note": "a   b"}})
            assert s3.get_object(Bucket="bucket", Key=key)["Body"].read() == body
        assert s3.list_objects_v2(Bucket="bucket", Prefix="a b+", StartAfter="")["KeyCount"] == 1
        """,
    )
    assert list(aws.objects) == keys
    assert len(result.out) == len(SECRET) + 1 and SECRET not in result.out + result.err


def test_boto3_calls_bedrock_with_a_session_whose_three_parts_are_all_stand_ins(box, lab):
    serve(lab, Aws({KEY_ID: SECRET}, TOKEN), [*KEYS, "AWS_SESSION_TOKEN"])
    code = """
        model = "arn:aws:bedrock:eu-west-1:1:inference-profile/eu.model-v1:0"
        for size in 0, 10, 20_000_000, 10:
            body = os.urandom(size)
            reply = json.load(bedrock.invoke_model(modelId=model, body=body)["body"])
            assert reply == {"model": model, "sha256": hashlib.sha256(body).hexdigest()}
        print(os.environ)
    """
    result = boto3(box, code, env={"AWS_SESSION_TOKEN": TOKEN})
    assert not [value for value in (KEY_ID, SECRET, TOKEN) if value in result.out]


def test_curl_signs_a_large_body_over_http_2(box, lab):
    origin = serve(lab, Aws({KEY_ID: SECRET}))
    box.write("/app/body", body := bytes(range(256)) * 20_000)
    result = box.sh(f"""
        curl -sSf --http2 --aws-sigv4 aws:amz:eu-west-1:bedrock --data-binary @body -o /dev/null \\
            -w %{{http_version}} -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY https://{BEDROCK}/model/m/invoke
    """)
    assert result.ok().out == "2" and origin.requests[0].body == body


def test_a_signed_body_arrives_whole_from_a_client_that_has_half_closed(lab):
    origin = serve(lab, Aws({KEY_ID: SECRET}))
    client, body = lab.start().tls(BEDROCK), "x" * 40_000
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)  # The end comes with the body.
    client.ask(*signed(lab.env["AWS_SECRET_ACCESS_KEY"], body=body), method="POST", body=body)
    socket.socket.shutdown(client.socket, socket.SHUT_WR)  # SSLSocket's would drop the session.
    assert client.reply().status == 200 and origin.requests[0].body == body.encode()


def test_each_event_of_a_streamed_reply_arrives_before_the_next_is_sent(lab):
    events = [(4 + len(each)).to_bytes(4) + each for each in (b"first", b"second")]
    was_read = threading.Semaphore(0)

    def pieces():
        for event in events:
            yield from (event[:2], event[2:])
            was_read.acquire(timeout=60)

    kind = {"Content-Type": "application/vnd.amazon.eventstream"}
    serve(lab, lambda _: Reply(pieces(), headers=kind))
    reply = lab.start().tls(BEDROCK).ask("/").head()
    for event in events:
        assert reply.read(len(event)) == event
        was_read.release()


def test_only_what_the_stand_in_signed_for_this_host_is_signed_again(lab):
    serve(lab, Aws({KEY_ID: SECRET, "OWN": "the app's own"}))
    stand_in = lab.start().env["AWS_SECRET_ACCESS_KEY"]
    client = lab.tls(BEDROCK)
    framing = {"Accept-Encoding": "gzip", "Content-Length": "2"}
    assert post(client, signed(stand_in)).status == 200
    assert client.ask(*signed(stand_in, **framing), method="POST").send("{}").reply().status == 200
    assert post(client, signed("the app's own", key_id="OWN")).status == 200
    assert post(client, signed("a guess")).status == 403
    assert post(client, signed(stand_in), body="[]").status == 403
    assert post(client, signed(stand_in, S3)).status == 403
    assert post(lab.tls(OTHER), signed(stand_in, OTHER)).status == 403


def test_a_chunked_body_is_signed_and_a_client_that_waits_is_told_to_continue(lab):
    serve(lab, Aws({KEY_ID: SECRET}))
    arguments = signed(lab.start().env["AWS_SECRET_ACCESS_KEY"])
    client = lab.tls(BEDROCK).ask(
        *arguments, "Transfer-Encoding: chunked", "Expect: 100-continue", method="POST"
    )
    assert client.read_head().startswith(b"HTTP/1.1 100 ")
    assert client.send("1\r\n{\r\n1\r\n}\r\n0\r\n\r\n").reply().status == 200


def test_neither_the_secret_nor_a_real_signature_can_be_had_from_the_origin(lab):
    origin = serve(lab, Aws({}))
    stand_in = lab.start().env["AWS_SECRET_ACCESS_KEY"]
    arguments = signed(stand_in, **{"X-Amz-Meta-Note": stand_in})
    reply = post(lab.tls(BEDROCK), arguments)
    [sent] = origin.requests
    ours, real = arguments[-1][-64:], sent.headers["Authorization"][-64:]
    assert ours != real and f"<SignatureProvided>{ours}<" in reply.text
    assert sent.headers["X-Amz-Meta-Note"] == stand_in


def test_signed_chunks_are_not_renewed_and_the_log_says_so(lab):
    serve(lab, Aws({KEY_ID: SECRET}))
    streaming = {"X-Amz-Content-SHA256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"}
    arguments = signed(lab.start().env["AWS_SECRET_ACCESS_KEY"], **streaming)
    assert post(lab.tls(BEDROCK), arguments).status == 403
    assert "chunk" in lab.event("credential_unusable")["reason"]


@pytest.mark.slow
def test_bodies_that_wait_to_be_signed_are_limited_for_each_app(lab):
    serve(lab, Aws({KEY_ID: SECRET}))
    arguments = signed(lab.start().env["AWS_SECRET_ACCESS_KEY"])

    def begin(length):
        return lab.tls(BEDROCK).ask(*arguments, f"Content-Length: {length}", method="POST")

    assert begin(128 * MIB + 1).reply().status == 413

    def status_of(length):
        return begin(length).send(bytes(length)).reply().status

    holder = begin(120 * MIB).send(bytes(119 * MIB))
    assert status_of(40 * MIB) == 503
    holder.close()
    eventually(lambda: status_of(40 * MIB) == 403, "the origin's own answer")
