"""docker/kubernetes on a real node, in a namespace that enforces the "restricted" level."""

import copy
import json
from types import SimpleNamespace

import pytest
import yaml
from node import MOCK

from harness import REPO, eventually
from harness.dns import NameServer
from harness.mocks import Authority, Origin

PATIENCE = 300
POD = yaml.safe_load((REPO / "docker/kubernetes/pod.yml").read_text())
OVERLAY = """
resources: [../../repo/docker/kubernetes]
images: [{name: berth-app, newName: localhost/berth-app, newTag: "1"}]
patches:
  - target: {kind: Pod}
    patch: |
      - op: add
        path: /spec/containers/0/args
        value: ["--allow=network:private:%s"]
"""


@pytest.fixture(scope="module")
def dns(node):
    """Stands in for the cluster's."""
    box = SimpleNamespace(network=SimpleNamespace(outside=node))
    return NameServer(box, {"example.com": [MOCK]}, address=MOCK)


@pytest.fixture(scope="module")
def kubectl(node, dns):
    node.run("/repo/tests/platforms/start-kubernetes").ok()
    return lambda *arguments, **options: node.run("kubectl", *arguments, **options)


def pod_running(name, *arguments):
    """The shipped pod, with other arguments."""
    pod = copy.deepcopy(POD)
    pod["metadata"] = {"name": name}
    pod["spec"]["containers"][0] |= {"image": "localhost/berth-app:1", "args": list(arguments)}
    return pod


def apply(kubectl, thing):
    kubectl("apply", "--filename=-", input=json.dumps(thing)).ok()


def start(kubectl, pod):
    apply(kubectl, pod)
    name = pod["metadata"]["name"]
    kubectl("wait", "--for=condition=Ready", f"--timeout={PATIENCE}s", f"pod/{name}").ok()
    return lambda *arguments: kubectl("exec", name, "--", "agent-init", *arguments)


def test_the_base_runs_the_example_app(node, kubectl):
    node.run(
        "sh", "-c", "mkdir /tmp/own; cat >/tmp/own/kustomization.yml", input=OVERLAY % MOCK
    ).ok()
    assert "networkpolicy" in kubectl("apply", "--kustomize=/tmp/own").ok().out
    kubectl("wait", "--for=condition=Ready", f"--timeout={PATIENCE}s", "pod/berth-app").ok()

    def ask(*arguments, **options):
        return kubectl("exec", "-i", "berth-app", "--", "agent-init", *arguments, **options).ok()

    def rpc(export, **arguments):
        request = json.dumps({"id": "1", "export": export, "input": arguments}) + "\n"
        return ask("--rpc", "example", input=request).json()

    assert ask("--doctor", "--json").json()["ok"] and ask("--status", "--json").json()["healthy"]
    assert "result" in rpc("write_file", path="/workspace/a", text="hello")
    assert "Errno 13" in rpc("write_file", path="/tmp/a", text="")["error"]
    assert rpc("fetch", url="http://example.com/")["result"]["body"] == "hello from example.com\n"
    assert "403" in rpc("fetch", url="http://example.org/")["error"]
    assert "warning" not in kubectl("logs", "berth-app").ok().out


def test_the_level_is_enforced(kubectl):
    pod = pod_running("as-root")
    pod["spec"]["securityContext"] = {}
    kubectl("apply", "--filename=-", input=json.dumps(pod)).refused("PodSecurity", code=1)


def test_a_granted_service_by_its_short_name(kubectl, dns):
    server = ["--allow=network:bind:8000", "python3", "-m", "http.server", "8000"]
    start(kubectl, pod_running("files", *server))
    address = kubectl("get", "pod/files", "--output=jsonpath={.status.podIP}").ok().out
    dns.records |= {f"{name}.default.svc.cluster.local": [address] for name in ("files", "other")}
    grants = ["network:host:files.default.svc.cluster.local:8000", "network:private:10.98.0.0/24"]
    ask = start(kubectl, pod_running("client", *(f"--allow={g}" for g in grants), "sleep", "900"))

    def fetch(name):
        code = (
            f"import urllib.request as r; print(r.urlopen('http://{name}:8000/berth.yml').read())"
        )
        return ask("--exec", "env", "-i", "python3", "-c", code)

    eventually(lambda: "name: example" in fetch("files").out, "the server's answer")
    assert fetch("other").code == 1 and not [name for name in dns.asked if "other" in name]


def test_a_key_in_a_secret_volume_is_rotated(node, kubectl, tmp_path):
    authority = Authority(tmp_path / "authority")
    origin = Origin(node.bind(443, MOCK), tls=authority.server("example.com"))
    manifest = {
        "name": "keyed",
        "version": "1.0.0",
        "sandbox": {"credentials": {"KEY": ["example.com"]}},
    }
    manifest["capabilities"] = ["network:host:example.com", f"network:private:{MOCK}"]
    settings = {"berth.yml": json.dumps(manifest), "roots.pem": authority.certificate.read_text()}
    apply(
        kubectl,
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "keyed"}, "data": settings},
    )

    def set_key(value):
        data = {"secrets.env": f"KEY={value}\n"}
        apply(
            kubectl,
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": data},
        )

    set_key("the-first-value")
    pod = pod_running("keyed", "--hide=/secrets", "sleep", "900")
    pod["spec"]["volumes"] += [
        {"name": "secrets", "secret": {"secretName": "key"}},
        {"name": "settings", "configMap": {"name": "keyed"}},
    ]
    (container,) = pod["spec"]["containers"]
    container["workingDir"] = "/settings"
    container["volumeMounts"] += [
        {"name": n, "mountPath": f"/{n}"} for n in ("secrets", "settings")
    ]
    variables = {
        "BERTH_MANIFEST_PATH": "",  # The image names its own two files.
        "BERTH_CAPABILITY_POLICY": "",
        "BERTH_SECRETS_FILE": "/secrets/secrets.env",
        "SSL_CERT_FILE": "/settings/roots.pem",
    }
    container["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    ask = start(kubectl, pod)

    def key_sent():
        code = """import os, urllib.request as r
r.urlopen(r.Request("https://example.com/", headers={"X-Key": os.environ["KEY"]}))"""
        ask("--exec", "python3", "-c", code).ok()
        return origin.requests[-1].headers["X-Key"]

    assert key_sent() == "the-first-value"
    set_key("a-second-and-longer-value")
    eventually(
        lambda: ask("--reload").ok() and key_sent() != "the-first-value", "the new key", PATIENCE
    )
    assert key_sent() == "a-second-and-longer-value"
    ask("--exec", "cat", "/secrets/secrets.env").refused("Permission denied", code=1)
    assert "a-second" in kubectl("exec", "keyed", "--", "cat", "/secrets/secrets.env").ok().out


def test_a_job_of_many_sandboxes(kubectl):
    """Each pod runs twenty commands at once, each with a broker of its own."""
    fetch = "import urllib.request as r; assert b'hello' in r.urlopen('http://example.com/').read()"
    grants = f"--allow network:host:example.com --allow network:private:{MOCK}"
    script = 'python3 -c "$0" && touch $$ && ! touch /tmp/x'
    one = f"agent-init --containment workspace-write {grants} -- sh -c '{script}' \"$FETCH\""
    spec = pod_running("")["spec"] | {"restartPolicy": "Never"}
    (container,) = spec["containers"]
    del container["livenessProbe"], container["resources"]
    container["command"] = ["sh", "-ec", f"seq 20 | xargs -P 20 -I N {one}".replace("$$", "$$$$")]
    container |= {"workingDir": "/workspace", "env": [{"name": "FETCH", "value": fetch}]}
    job = {"completions": 6, "parallelism": 3, "backoffLimit": 0, "template": {"spec": spec}}
    apply(
        kubectl,
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "many"}, "spec": job},
    )
    done = kubectl("wait", "--for=condition=Complete", f"--timeout={PATIENCE}s", "job/many")
    assert done.code == 0, kubectl("logs", "job/many").out
