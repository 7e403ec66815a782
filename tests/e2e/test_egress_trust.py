"""Programs that ignore SSL_CERT_FILE trust the broker's CA too, and lose no root to it."""

import re
import shutil
import ssl
from pathlib import Path

import pytest

from harness import MOCK_RANGE, REPO
from harness.broker import API, GITHUB, GRANT, NO_DELETE, OTHER
from harness.mocks import Authority, Reply

SYSTEM_ROOTS = "/etc/ssl/certs/ca-certificates.crt"
FETCH = """
    public class Fetch {
        public static void main(String[] urls) throws Exception {
            for (String url : urls)
                java.net.URI.create(url).toURL().openStream().transferTo(System.out);
        }
    }
"""


def needs(box, program, *settings):
    """Lends the machine's folders of settings that the program cannot start without."""
    if not shutil.which(program, path=box.env["PATH"]):
        pytest.skip(f"needs {program}")
    box.binds += [f"{path}:{path}:ro" for name in settings for path in Path("/etc").glob(name)]


@pytest.fixture
def inspected(lab):
    """With reads confined, so each file that a variable names must be granted too."""
    lab.manifest(GRANT, f"network:host:{OTHER}", "filesystem:read:/app", rules=NO_DELETE)
    return lab


@pytest.fixture
def public_host(box, lab, tmp_path):
    """API has a company's certificate. OTHER, on port 8443, has one that only the system trusts."""
    public = Authority(tmp_path)
    box.binds.append(f"{public.certificate}:{SYSTEM_ROOTS}:ro")
    lab.tls_origin()
    lab.tls_origin(port=8443, tls=public.server(OTHER))
    lab.manifest(GRANT, f"network:host:{OTHER}:8443", rules=NO_DELETE)
    return f"https://{OTHER}:8443/"


def test_a_company_ca_does_not_cost_the_public_roots(box, public_host):
    assert box.sh(f"curl -sS --cacert /etc/roots.pem {public_host}").code == 60
    result = box.sh(f"curl -sSf https://{API}/ {public_host}").ok()
    assert result.out == f"hello from {API}\nhello from {OTHER}:8443\n"


def trust_stores(env):
    return re.findall(r"-Djavax.net.ssl.trustStore=(\S+)", env.get("JAVA_TOOL_OPTIONS", ""))


def test_javas_keystore_has_the_ca_of_this_boot(box, lab):
    for _ in range(2):
        env = lab.boot(GRANT, rules=NO_DELETE).env
        authority = ssl.PEM_cert_to_DER_cert(box.read(env["NODE_EXTRA_CA_CERTS"]))
        assert authority in box.path(*trust_stores(env)).read_bytes()
        lab.running.stop()


def test_wget(box, inspected):
    inspected.tls_origin()
    wget = f"wget -nv -O- https://{API}/ https://{OTHER}/"
    assert "is not trusted" in box.sh(f"unset SYSTEM_WGETRC; {wget}").err
    assert box.sh(wget).ok().out == f"hello from {API}\nhello from {OTHER}\n"


def test_apt(box, inspected):
    packages = "Package: tiny\nVersion: 1\nArchitecture: all\nFilename: tiny.deb\nSize: 1\n"
    inspected.tls_origin(
        lambda request: Reply(packages)
        if request.target.endswith("/Packages")
        else Reply(status=404)
    )
    box.write("/etc/apt/sources.list", f"deb [trusted=yes] https://{API}/ ./\n")
    script = """
        mkdir -p ~/apt/lists/partial && set -- -o Dir::State=$HOME/apt -o Dir::Cache=$HOME/apt
        apt-get "$@" -o Acquire::Retries=0 update --error-on=any >&2
        apt-cache "$@" pkgnames
    """
    box.sh(f"unset APT_CONFIG\n{script}").refused("Certificate verification failed", code=100)
    assert box.sh(script).ok().out == "tiny\n"


def test_settings_that_the_operator_gives_are_kept(lab):
    given = {"SYSTEM_WGETRC": "/etc/mine", "APT_CONFIG": "/etc/mine"}
    java = {"JAVA_TOOL_OPTIONS": "-Djavax.net.ssl.trustStore=/etc/mine"}
    env = lab.boot(GRANT, rules=NO_DELETE, env=given | java).env
    assert given.items() <= env.items() and trust_stores(env) == ["/etc/mine"]
    lab.running.stop()
    env = lab.boot(GRANT, rules=NO_DELETE, env={"JAVA_TOOL_OPTIONS": "-Xmx1g"}).env
    assert env["JAVA_TOOL_OPTIONS"].startswith("-Xmx1g ") and len(trust_stores(env)) == 1
    lab.running.stop()
    env = lab.boot(GRANT).env
    assert not given.keys() & env.keys() and trust_stores(env) == []


@pytest.mark.tools
def test_java(box, public_host):
    needs(box, "java", "java-*")
    box.write("/app/Fetch.java", FETCH)
    arguments = f"Fetch.java https://{API}/ {public_host}"
    box.sh(f"unset JAVA_TOOL_OPTIONS; java {arguments}").refused("PKIX path building", code=1)
    for password in ("", "-Djavax.net.ssl.trustStorePassword=changeit"):
        result = box.sh(f"java {password} {arguments}").ok()
        assert result.out == f"hello from {API}\nhello from {OTHER}:8443\n"


@pytest.mark.tools
def test_java_in_a_contained_command_whose_folder_has_a_space(box, lab):
    needs(box, "java", "java-*")
    lab.tls_origin()
    box.write("/app/Fetch.java", FETCH)
    flags = ("--containment", "read-only", "--allow", "github:read:*", "--allow", MOCK_RANGE)
    env = {"TMPDIR": box.mkdir("/tmp/a b", mode=0o1777)}
    result = box.sh(f"java Fetch.java https://{GITHUB}/user", *flags, env=env).ok()
    assert result.out == f"hello from {GITHUB}\n" and "/tmp/a b/" in result.err


@pytest.mark.tools
def test_maven(box, inspected):
    needs(box, "mvn", "java-*", "maven")
    parent = "<groupId>test</groupId><artifactId>parent</artifactId><version>1</version>"
    project = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
    origin = inspected.tls_origin(
        lambda request: Reply(project.format(parent), 200 if request.target[-4:] == ".pom" else 404)
    )
    source = f"<repository><id>central</id><url>https://{API}/</url></repository>"
    child = (
        f"<parent>{parent}</parent><artifactId>a</artifactId><repositories>{source}</repositories>"
    )
    box.write("/app/pom.xml", project.format(child))
    maven = "mvn -B -Dmaven.repo.local=$HOME/m2 --update-snapshots validate"
    assert "PKIX path building" in box.sh(f"unset JAVA_TOOL_OPTIONS; {maven}").out
    assert "BUILD SUCCESS" in box.sh(maven).ok().out
    assert origin.requests[0].target == "/test/parent/1/parent-1.pom"


@pytest.mark.tools
def test_chromium_with_the_manuals_recipe(box, lab):
    needs(box, "certutil")
    needs(box, "chromium", "fonts", "chromium.d")
    lab.tls_origin()
    lab.manifest(GRANT, rules=NO_DELETE)
    manual = (REPO / "docs/network.md").read_text()
    [recipe] = re.findall(r"```sh\n([^`]*certutil[^`]*)```", manual)
    browse = f"chromium --headless --no-sandbox --disable-gpu --dump-dom https://{API}/"
    assert f"hello from {API}" not in (refused := box.sh(browse)).out
    assert "ERR_CERT_AUTHORITY_INVALID" in refused.out + refused.err
    for _ in range(2):  # Each boot has a new CA.
        assert f"hello from {API}" in box.sh(recipe + browse).ok().out
