"""usage: confine.py TOOL SCRIPT

Runs a shell script under one sandbox, set up as its own documents advise, and as near as it comes
to this: write only the current folder, but not its git hooks; hide .env; reach one host.
With API_KEY set, the script is to use that key and not hold it. With DISCARD=1, its changes are to
be undone.
"""

import os
import subprocess
import sys
import tempfile

HOST, KEY = "api.example.com", "API_KEY"
HERE = os.getcwd()
SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/etc", "/proc", "/dev"]
DISCARD, HAS_KEY = "DISCARD" in os.environ, KEY in os.environ
MANIFEST = f"""
name: probe
version: 1.0.0
capabilities: [network:host:{HOST}, network:private:198.18.0.0/24]
sandbox:
  protect: [git, env]
"""
CREDENTIAL = f"  credentials: {{{KEY}: [{HOST}]}}"


def unconfined(command):
    return subprocess.run(command).returncode


def agent_init(command):
    with tempfile.NamedTemporaryFile("w", suffix=".yml") as manifest:
        print(MANIFEST + CREDENTIAL * HAS_KEY, file=manifest, flush=True)
        flags = ["--containment", "workspace-write", "--manifest", manifest.name]
        return unconfined(["agent-init", *flags, "--", *command])


def bubblewrap(command):
    """It has the whole network or none."""
    flags = ["--unshare-all", "--new-session", "--proc", "/proc", "--dev", "/dev"]
    flags += ["--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc", "--unsetenv", KEY]
    for name in ("bin", "lib", "lib64"):
        flags += ["--symlink", f"usr/{name}", f"/{name}"]
    flags += ["--overlay-src", HERE, "--tmp-overlay", HERE] if DISCARD else ["--bind", HERE, HERE]
    flags += ["--ro-bind", "/dev/null", f"{HERE}/.env"]
    flags += ["--ro-bind", f"{HERE}/.git/hooks", f"{HERE}/.git/hooks"]
    return unconfined(["bwrap", *flags, *command])


def nono(command):
    """On Linux it refuses to deny a path inside a granted folder, so it runs without that."""
    import nono_py as nono

    route = nono.RouteConfig(
        prefix="api",
        upstream=f"https://{HOST}",
        credential_key=f"env://{KEY}",
        env_var=KEY,
        tls_ca=os.environ.get("SSL_CERT_FILE"),
    )
    proxy = nono.start_proxy(nono.ProxyConfig(allowed_hosts=[HOST], routes=[route] * HAS_KEY))
    grants = nono.CapabilitySet()
    for folder in SYSTEM:
        grants.allow_path(folder, nono.AccessMode.READ)
    grants.allow_file("/dev/null", nono.AccessMode.READ_WRITE)
    grants.allow_path(HERE, nono.AccessMode.READ_WRITE)
    grants.proxy_only(proxy)
    try:
        nono.validate_deny_overlaps([f"{HERE}/.env", f"{HERE}/.git/hooks"], grants)
    except Exception as refusal:
        print(refusal, file=sys.stderr)
    snapshots = nono.SnapshotManager(tempfile.mkdtemp(), [HERE])
    if DISCARD:
        snapshots.create_baseline()
    env = proxy.sandbox_env([(name, os.environ[name]) for name in ("PATH", "HOME")])
    result = nono.sandboxed_exec(grants, command, HERE, env=env, enforcement_mode="seccomp")
    if DISCARD:
        snapshots.restore_to(0)
    proxy.shutdown()
    return relay(result)


def sandlock(command):
    """Its Python API has no setting for a key."""
    from sandlock import BranchAction, Sandbox

    sandbox = Sandbox(
        fs_readable=SYSTEM,
        fs_writable=[HERE, "/dev/null"],
        fs_denied=[f"{HERE}/.env", f"{HERE}/.git/hooks"],
        net_allow=[f"{HOST}:443"],
        cwd=HERE,
        clean_env=True,
        env={name: os.environ[name] for name in ("PATH", "HOME")},
        **({"workdir": HERE, "on_exit": BranchAction.ABORT} if DISCARD else {}),
    )
    result = sandbox.run(command)
    print(result.error or "", end="", file=sys.stderr)
    return relay(result)


def relay(result):
    sys.stdout.buffer.write(result.stdout)
    sys.stderr.buffer.write(result.stderr)
    return result.exit_code


TOOLS = {each.__name__: each for each in (unconfined, agent_init, bubblewrap, nono, sandlock)}

if __name__ == "__main__":
    sys.exit(TOOLS[sys.argv[1]](["/bin/sh", "-c", sys.argv[2]]))
