"""Real tools install, build and test a project: unconfined, contained, and in a boot."""

import pytest

from harness import MOCK_RANGE
from harness.tools import (
    HOME,
    NETWORK,
    PROJECT,
    REGISTRY,
    USUAL_ABIS,
    Laptop,
    crate_registry,
    finish,
    go_proxy,
    maven_repository,
    npm_registry,
    python_tool_index,
)

pytestmark = pytest.mark.tools
URL = f"http://{REGISTRY}/"
LOCALHOST = "network:localhost:*"


@pytest.fixture
def laptop(box):
    laptop = Laptop(box)
    laptop.lend("tools/main")
    return laptop


@pytest.fixture(params=["unconfined", "boot", *(f"contained-{abi}" for abi in USUAL_ABIS)])
def work(laptop, request):
    """Runs a script in the project with these grants, and returns what it printed."""
    how, _, abi = request.param.partition("-")

    def run(script, *grants, contained=(), boot=()):
        flags = [f"--allow={grant}" for grant in grants]
        if how == "unconfined":
            return laptop.plain(script).ok().out
        if how == "boot":
            flags += [f"--allow={grant}" for grant in (f"filesystem:write:{PROJECT}", *boot)]
            laptop.box.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
            command = ("--user", "1000", *flags, "sh", "-ec", script)
            return finish(laptop.box.start(*command, cwd=PROJECT)).ok().out
        laptop.at_abi(int(abi))
        before = laptop.files()
        out = laptop.contained(script, *flags, *(f"--allow={each}" for each in contained)).ok().out
        assert laptop.files() == before
        return out

    return run


DOWNLOADS = (f"network:host:{REGISTRY}", MOCK_RANGE)


def test_a_python_project(laptop, work):
    laptop.needs_namespaces()
    laptop.serve(python_tool_index)
    laptop.write(
        "test_it.py",
        """
        import concurrent.futures, multiprocessing, unittest, first, second

        class Pools(unittest.TestCase):
            def test_pools(self):
                with multiprocessing.Pool(1) as pool, multiprocessing.Manager() as manager:
                    self.assertEqual(pool.map(abs, manager.list([-1])), [1])
                with concurrent.futures.ProcessPoolExecutor(1) as pool:
                    self.assertEqual(pool.submit(abs, -2).result(), 2)
        """,
    )
    script = f"""
        python3.14 -m venv .venv; . .venv/bin/activate
        pip -q install --disable-pip-version-check -i {URL}simple --trusted-host {REGISTRY} first
        export UV_INDEX_URL={URL}simple; uv -q pip install second; uv -q tool run third
        python -m unittest -q
    """
    assert work(script, *DOWNLOADS) == "third\n"


def test_uv_finds_the_tools_that_the_user_installed(laptop):
    laptop.serve(python_tool_index)
    laptop.box.env["UV_INDEX_URL"] = f"{URL}simple"
    laptop.plain("uv -q tool install mine; uv -q cache clean; uv -q tool run --offline mine").ok()
    assert laptop.contained("uv -q tool run --offline mine").ok().out == "mine\n"


@pytest.mark.parametrize("manager", ["npm", "pnpm", "bun"])
def test_a_node_project(laptop, work, manager):
    laptop.serve(npm_registry)
    laptop.box.env |= {"BUN_INSTALL": f"{HOME}/.bun", "npm_config_update_notifier": "false"}
    laptop.write(".npmrc", f"registry={URL}\naudit=false\n")
    laptop.write(
        "package.json", '{"scripts": {"check": "node --test >/dev/null && node a.test.js"}}'
    )
    laptop.write("a.test.js", "console.log(require('first'))")
    script = f"{manager} add first >&2; {manager} run --silent check; ls -A | grep store || true"
    assert work(script, *DOWNLOADS) == "first\n"


@pytest.mark.parametrize("manager", ["npm", "pnpm", "bun"])
def test_the_users_registry_and_ignore_scripts_hold(laptop, manager):
    registry = laptop.serve(npm_registry)
    settings = (
        f"registry={URL}\naudit=false\nupdate-notifier=false\n//{REGISTRY}/:_authToken=t0ken\n"
    )
    allowed = (
        '{"trustedDependencies": ["scripted"], "pnpm": {"onlyBuiltDependencies": ["scripted"]}}'
    )

    def script_runs(more, *flags):
        laptop.plain("rm -rf ./*").ok()
        laptop.write("package.json", allowed)
        laptop.write("~/.npmrc", settings + more)
        laptop.contained(f"INIT_CWD=$PWD {manager} add scripted", *NETWORK, *flags).ok()
        return laptop.path("script-ran").exists()

    def sent():
        return {request.headers["Authorization"] for request in registry.requests}

    assert script_runs("") and not script_runs("ignore-scripts=true\n")
    assert sent() == {None}
    script_runs("", "--show", f"{HOME}/.npmrc")
    assert "Bearer t0ken" in sent()


@pytest.fixture
def pnpm_project(laptop):
    laptop.serve(npm_registry)
    laptop.write("~/.npmrc", f"registry={URL}\nupdate-notifier=false\n")
    laptop.write("package.json", "{}")
    laptop.plain("pnpm add first").ok()


@pytest.mark.parametrize("has_namespaces", [True, False])
def test_pnpm_takes_turns_with_an_unconfined_install(laptop, pnpm_project, has_namespaces):
    laptop.needs_namespaces() if has_namespaces else laptop.forbid_namespaces()
    before = laptop.files()
    laptop.contained("pnpm install --offline").ok()
    laptop.contained("pnpm add second", *NETWORK).ok()
    laptop.contained("pnpm add third", *NETWORK).ok()
    assert laptop.files() == before and not laptop.path(".pnpm-store").exists()
    laptop.plain("pnpm add fourth; node -e \"require('second')\"").ok()


def test_a_go_project(laptop, work):
    laptop.serve(go_proxy)
    laptop.box.env |= {"GOPROXY": URL, "GONOSUMDB": "example.com"}
    main = 'import ("os"; "example.com/first")\nfunc main() { os.Stdout.WriteString(first.Name) }'
    laptop.write("main.go", f"package main\n{main}\n")
    laptop.write("main_test.go", 'package main\nimport "testing"\nfunc TestIt(*testing.T) {}\n')
    assert work("go mod init project; go mod tidy; go test >&2; go run .", *DOWNLOADS) == "first"


@pytest.fixture
def crates(laptop):
    laptop.lend("tools/rust")
    source = (
        f'[source.crates-io]\nreplace-with = "mock"\n[source.mock]\nregistry = "sparse+{URL}"\n'
    )
    laptop.write(".cargo/config.toml", source)
    laptop.write("Cargo.toml", '[package]\nname = "project"\nversion = "0.1.0"\nedition = "2021"\n')
    laptop.write("src/main.rs", 'fn main() { print!("{}", first::NAME) }\n#[test] fn it() {}')
    return laptop.serve(crate_registry)


def test_a_rust_project(crates, work):
    assert work("cargo -q add first@1; cargo -q test >&2; cargo -q run", *DOWNLOADS) == "first"


def test_cargo_uses_the_users_crates_and_keeps_new_ones_apart(laptop, crates):
    laptop.plain("cargo -q add first@1; cargo -q fetch").ok()
    before = laptop.files("~/.cargo")
    assert laptop.contained("cargo -q build; cargo -q run --offline").ok().out == "first"
    crates.requests.clear()
    laptop.contained("cargo -q add second@1; cargo -q build", *NETWORK, "--cache", "../kept").ok()
    fetched = [request.target for request in crates.requests if "/crates/" in request.target]
    assert fetched == ["/crates/second"] and laptop.files("~/.cargo") == before
    assert "Compiling" not in laptop.contained("cargo build", "--cache", "../kept").ok().err


@pytest.fixture
def java(laptop):
    laptop.needs("javac", "mvn")
    laptop.lend_settings("java-*")
    laptop.lend_settings("maven")


def test_a_java_project(laptop, java, work):
    laptop.serve(maven_repository)
    mirror = f"<mirror><id>mock</id><mirrorOf>*</mirrorOf><url>{URL}</url></mirror>"
    laptop.write("~/.m2/settings.xml", f"<settings><mirrors>{mirror}</mirrors></settings>")
    laptop.write(
        "pom.xml",
        "<project><modelVersion>4.0.0</modelVersion><artifactId>a</artifactId><parent>"
        "<groupId>test</groupId><artifactId>parent</artifactId><version>1</version></parent></project>",
    )
    laptop.write(
        "Main.java",
        """class Main { public static void main(String[] words) throws Exception {
            System.out.print(java.io.File.createTempFile("one", null).delete());
        } }""",
    )
    script = f"mvn -B -q -s {HOME}/.m2/settings.xml validate >&2; javac Main.java; java Main"
    assert work(script, *DOWNLOADS) == "true"


def test_gradle(laptop, java, work):
    laptop.lend("tools/gradle")
    laptop.write("settings.gradle", "")
    laptop.write("build.gradle", "plugins { id 'application' }\napplication { mainClass = 'Main' }")
    main = 'class Main { public static void main(String[] w) { System.out.print("built"); } }'
    laptop.write("src/main/java/Main.java", main)
    assert work("gradle --offline -q run", LOCALHOST).strip() == "built"


def test_msbuild_with_several_nodes(laptop, work):
    laptop.needs_namespaces()
    root = laptop.lend("tools/dotnet", "lib/dotnet") / "lib/dotnet"
    laptop.box.env |= {"DOTNET_ROOT": root, "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": 1}
    laptop.box.env |= {"DOTNET_CLI_TELEMETRY_OPTOUT": 1, "DOTNET_NOLOGO": 1}
    target = '<Project><Target Name="Build">{}</Target></Project>'.format
    for name in "ab":
        laptop.write(f"{name}.proj", target(f'<Exec Command="sleep 1; touch {name}.out"/>'))
    laptop.write("all.proj", target('<MSBuild Projects="a.proj;b.proj" BuildInParallel="true"/>'))
    script = "dotnet msbuild -m:2 all.proj >&2; echo *.out"
    assert work(script, boot=["filesystem:write:/tmp"]) == "a.out b.out\n"


def test_postgresql(laptop, work):
    laptop.needs_namespaces()
    script = """
        PATH=$(echo /usr/lib/postgresql/*/bin):$PATH; initdb --no-sync data >&2
        pg_ctl -D data -o "-h '' -k $PWD" start >&2; psql -h $PWD -Atc 'select 42' postgres
        pg_ctl -D data stop >&2
    """
    assert work(script, "system:ipc:*") == "42\n"


CHROMIUM = "/usr/lib/chromium/chromium"


def test_chromium(laptop, work):
    laptop.needs("chromium")
    laptop.lend_settings("fonts")
    page = "data:text/html,<script>document.write(6*7)</script>"
    script = f"""
        {CHROMIUM} --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \\
            --user-data-dir=$(mktemp -d) --dump-dom '{page}'
    """
    assert "<body>42</body>" in work(script)


def test_playwright_finds_the_browser_that_the_user_installed(laptop):
    laptop.needs("chromium")
    laptop.lend_settings("fonts")
    laptop.lend("python/playwright")
    laptop.write(
        "browse.py",
        """
        import sys
        from playwright.sync_api import sync_playwright

        with sync_playwright() as playwright:
            if sys.argv[1:]:
                print(playwright.chromium.executable_path)
            else:
                print(playwright.chromium.launch(channel="chromium").new_page().evaluate("6 * 7"))
        """,
    )
    place = laptop.plain("python3 browse.py where").ok().out.strip()
    laptop.write(place, f'#!/bin/sh\nexec {CHROMIUM} "$@"\n', mode=0o755)
    assert laptop.plain("python3 browse.py").ok().out == "42\n"
    assert laptop.contained("python3 browse.py").ok().out == "42\n"


def test_pre_commit_finds_the_hooks_that_the_user_installed(laptop):
    hook = "- {id: greet, name: greet, entry: echo hello, language: system, verbose: true}"
    laptop.write("~/hooks/.pre-commit-hooks.yaml", hook)
    used = f"repos: [{{repo: {HOME}/hooks, rev: v1, hooks: [{{id: greet}}]}}]"
    laptop.write(".pre-commit-config.yaml", used)
    laptop.plain("""
        (cd ~/hooks; git init -q; git add .; git commit -qm one; git tag v1)
        git init -q; git add .; pre-commit install --install-hooks; rm -rf ~/hooks
    """).ok()
    assert "hello" in laptop.contained("git commit -qm one").ok().err


@pytest.mark.parametrize("abi", USUAL_ABIS)
@pytest.mark.parametrize("grant", [f"network:host:{REGISTRY}:2222", "network:connect:2222"])
def test_with_ssh_agent_pushes(laptop, abi, grant):
    laptop.needs("sshd")
    laptop.at_abi(abi)
    laptop.box.hosts(REGISTRY)
    laptop.box.write("/etc/hosts", f"{laptop.box.network.INSIDE} {REGISTRY}\n")
    laptop.write("~/.ssh/config", f"Host forge\nHostName {REGISTRY}\nPort 2222\n")
    script = f"""
        for key in ~/.ssh/key ~/host; do ssh-keygen -q -t ed25519 -N '' -f $key; done
        echo "[{REGISTRY}]:2222 $(cat ~/host.pub)" >~/.ssh/known_hosts; ssh-add -q ~/.ssh/key
        /usr/sbin/sshd -f /dev/null \\
            -p 2222 -h ~/host -oAuthorizedKeysFile=.ssh/key.pub -oStrictModes=no -oPidFile=$HOME/pid
        until [ -s ~/pid ]; do sleep 0.05; done
        git init -q --bare ~/remote; git init -q; git commit -q --allow-empty -m one
        git push -q forge:remote HEAD:refs/heads/control
        contain="agent-init --containment workspace-write --allow {grant} --allow {MOCK_RANGE}"
        if $contain git push -q forge:remote HEAD:refs/heads/without; then exit 1; fi
        $contain --with ssh-agent git push -q forge:remote HEAD:refs/heads/with
        git -C ~/remote for-each-ref --format='%(refname:short)'
    """
    assert laptop.run("ssh-agent", "sh", "-ec", script).ok().out == "control\nwith\n"
