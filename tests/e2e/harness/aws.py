"""A mock of S3 and Bedrock that checks signature version 4, written from AWS's description."""

import hashlib
import hmac
import io
import json
import re
from urllib.parse import parse_qsl, quote, unquote

from .mocks import Reply

AUTHORIZATION = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def signature_of(request, secret, scope, names):
    path, _, query = request.target.partition("?")
    is_s3 = scope.split("/")[2] == "s3"
    pairs = [(quote(k, ""), quote(v, "")) for k, v in parse_qsl(query, keep_blank_values=True)]
    fields = [
        f"{name}:" + ",".join(" ".join(each.split()) for each in request.headers.get_all(name, []))
        for name in names.split(";")
    ]
    canonical = [
        request.method,
        quote(unquote(path)) if is_s3 else quote(path),
        "&".join(f"{k}={v}" for k, v in sorted(pairs)),
        *fields,
        "",
        names,
        request.headers["X-Amz-Content-SHA256"] if is_s3 else sha256(request.body),
    ]
    digest = sha256("\n".join(canonical).encode())
    key = f"AWS4{secret}".encode()
    for part in (
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{request.headers['X-Amz-Date']}\n{scope}\n{digest}",
    ):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def without_aws_chunks(body):
    stream, whole = io.BytesIO(body), b""
    while size := int(stream.readline().split(b";")[0], 16):
        whole += stream.read(size)
        stream.readline()
    return whole


class Aws:
    """A responder. `secrets` maps each key id to its secret; `objects` is the bucket."""

    def __init__(self, secrets, token=None):
        self.secrets, self.token, self.objects = secrets, token, {}

    def __call__(self, request):
        key_id, scope, names, given = re.fullmatch(
            AUTHORIZATION, request.headers["Authorization"]
        ).groups()
        unsigned = {name.lower() for name in request.headers} - set(names.split(";"))
        if (
            given != signature_of(request, self.secrets.get(key_id), scope, names)
            or request.headers["X-Amz-Security-Token"] != self.token
            or any(name == "host" or name.startswith("x-amz-") for name in unsigned)
        ):
            return Reply(
                "<Error><Code>SignatureDoesNotMatch</Code>"
                f"<SignatureProvided>{given}</SignatureProvided></Error>",
                403,
            )
        return self.s3(request) if "/s3/" in scope else self.bedrock(request)

    def s3(self, request):
        key = unquote(request.target.partition("?")[0])[1:]
        if request.method == "PUT":
            is_chunked = "aws-chunked" in request.headers.get("Content-Encoding", "")
            self.objects[key] = without_aws_chunks(request.body) if is_chunked else request.body
            return Reply()
        if key:
            return Reply(self.objects[key])
        prefix = dict(parse_qsl(request.target.partition("?")[2])).get("prefix", "")
        found = sum(name.startswith(prefix) for name in self.objects)
        return Reply(f"<ListBucketResult><KeyCount>{found}</KeyCount></ListBucketResult>")

    def bedrock(self, request):
        model = unquote(request.target.split("/")[2])
        return Reply(json.dumps({"model": model, "sha256": sha256(request.body)}))
