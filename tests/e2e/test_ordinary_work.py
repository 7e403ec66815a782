"""Everyday tools, under a policy that grants /workspace, with reads open and confined."""

import pytest

from harness import ABI, MOCK_RANGE, at_abi
from harness.mocks import Origin, package_index

WRITE, READ = "filesystem:write:/workspace", "filesystem:read:/workspace"
SETTINGS = {"open-reads": ((), ABI), "confined-reads": ((READ,), ABI), "abi-2": ((READ,), 2)}


@pytest.fixture(params=SETTINGS)
def work(box, request):
    """Runs a shell script in /workspace, and returns what it printed."""
    grants, abi = SETTINGS[request.param]

    def run(script, *extra, **options):
        box.manifest(WRITE, *grants, *extra)
        return box.sh(f"cd /workspace\n{script}", env=at_abi(abi), **options).ok().out

    return run


def test_git(work):
    script = """
        git init -q one; cd one; mkdir src; echo a >src/a; git add .
        git -c user.name=A -c user.email=a@example.com commit -qm first
        git mv src/a b; git gc -q; git clone -q . ~/two; git clone -q . ../three
        git -C ~/two log --format=%s; cat ../three/src/a
    """
    assert work(script) == "first\na\n"


def test_sed_tar_and_the_shell(work):
    script = """
        mkdir a; echo one >a/f; sed -i s/one/two/ a/f; tar czf t.tgz a; rm -r a; tar xzf t.tgz
        mv a ~/a; cp -a ~/a b; truncate -s 2 b/f; mkfifo p; ln -s b/f l; cat l; echo
        bash -c 'diff <(echo x) <(echo x) && cat <<<here && tee >(cat) >/dev/null <<<teed | cat'
    """
    assert work(script) == "tw\nhere\nteed\n"


def test_gcc_and_make(box, work):
    box.write("/app/main.c", '#include <stdio.h>\nint main(void) { puts("built"); }\n')
    assert work("make -s VPATH=/app CC=gcc main; ./main") == "built\n"


def test_python(box, work):
    program = """
        import asyncio, concurrent.futures, multiprocessing, sqlite3, subprocess, tempfile
        from multiprocessing import shared_memory

        async def talk():
            child = await asyncio.create_subprocess_exec("echo", "async", stdout=subprocess.PIPE)
            return (await child.communicate())[0].decode().strip()

        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(method, pool.map(abs, [-1]))
            with multiprocessing.Manager() as manager:
                print(manager.list([2]))
            memory = shared_memory.SharedMemory(create=True, size=16)
            memory.close(), memory.unlink()
            print(asyncio.run(talk()))
            database = sqlite3.connect("db")
            database.executescript("pragma journal_mode=wal; create table t(x); vacuum;")
            with tempfile.TemporaryFile() as file:
                print(file.write(b"abc"))
    """
    box.write("/app/program.py", program)
    assert work("python3 /app/program.py") == "fork [1]\nspawn [1]\nforkserver [1]\n[2]\nasync\n3\n"


@pytest.mark.parametrize("extra", [(), ("network:host:example.com",)], ids=["offline", "brokered"])
def test_node(box, work, extra):
    program = """
        const { Worker } = require("worker_threads"), child = require("child_process");
        console.log(Object.keys(require("os").networkInterfaces()).join());
        console.log(child.execSync("echo child").toString().trim());
        require("fs").promises.writeFile("f", "x").then(() =>
            new Worker("require('worker_threads').parentPort.postMessage('worker')", { eval: true })
                .on("message", console.log));
    """
    box.write("/app/program.js", program)
    assert work("node /app/program.js", *extra) == "lo\nchild\nworker\n"


@pytest.mark.slow
def test_venv_and_pip(box, work):
    box.hosts("index.test")
    Origin(box.network.outside.bind(80), package_index)
    script = """
        python3 -m venv --without-pip v
        PYTHONPATH=$(echo /usr/share/python-wheels/pip-*.whl) v/bin/python -m pip -q install \\
            --disable-pip-version-check -i http://index.test/simple --trusted-host index.test tiny
        v/bin/python -c 'import tiny; print(tiny.ANSWER)'
    """
    assert work(script, "network:host:index.test", MOCK_RANGE) == "42\n"


def test_tmux(work):
    script = """
        export SHELL=/bin/sh
        tmux new-session -d 'tty >name; tmux wait-for -S done; sleep 600'
        tmux wait-for done; cat name
    """
    assert work(script, "terminal:attach:*") == "/dev/pts/0\n"


def test_a_resolv_conf_that_is_a_link(box, work):
    box.write("/run/resolve/stub.conf", "nameserver 127.0.0.53\n")
    box.link("/etc/resolv.conf", "../run/resolve/stub.conf")
    assert work("cat /etc/resolv.conf") == "nameserver 127.0.0.53\n"


STDIO_BY_NAME = "cat /dev/stdin >>/dev/stdout; echo err >>/dev/stderr"


def test_stdio_by_name_as_pipes(work):
    assert work(STDIO_BY_NAME, input="in\n") == "in\n"


def test_stdio_by_name_as_files(box, work):
    box.write("/in", "in\n", mode=0o600)
    with (
        open(box.path("/in")) as stdin,
        open(box.path("/out"), "w") as stdout,
        open(box.path("/err"), "a") as stderr,
    ):
        work(STDIO_BY_NAME, stdin=stdin, stdout=stdout, stderr=stderr)
    assert box.read("/out") == "in\n" and "\nerr\n" in box.read("/err")
    assert box.path("/in").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("grants", [(), (READ,)], ids=["open-reads", "confined-reads"])
def test_a_runtime_in_opt(box, grants):
    box.use_venv("sdk-0.2.1")
    box.write("/opt/other", "")
    box.manifest(WRITE, *grants)
    code = "import berth_sdk, os; print(berth_sdk.__file__[:9], flush=True); open('/opt/other')"
    result = box.python(code)
    assert result.out == "/opt/venv\n"
    assert ("PermissionError" in result.err) == bool(grants)
