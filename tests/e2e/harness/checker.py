"""--check-policy and --compile-policy only read and write their files, so they need no box."""

import json
import subprocess

from .box import BINARY
from .process import PATIENCE, Result

HEAD = "name: app\nversion: 1.0.0\n"
POLICY = ".berth/capability-policy.json"


class Folder:
    """An app's folder."""

    def __init__(self, path):
        self.path = path

    def write(self, name, contents):
        """Takes bytes, text, or data to write as JSON, which is YAML too."""
        if not isinstance(contents, str | bytes):
            contents = json.dumps(contents, indent=2, ensure_ascii=False)
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return name

    def run(self, *arguments, env=None, **options):
        done = subprocess.run(
            [BINARY, *arguments],
            cwd=self.path,
            env=env or {},
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
            **options,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def check(self, *arguments):
        result = self.run("--check-policy", "--json", *arguments)
        report = result.json()
        assert result.code == (not report["ok"]), result
        assert all(each["cause"] and each["fix"] for each in report["errors"] + report["warnings"])
        return report

    def compile(self, manifest):
        self.write("berth.yml", manifest)
        return self.run("--compile-policy", "-o", "-").ok().json()


def manifest(*capabilities, **keys):
    return {"name": "app", "version": "1.0.0", "capabilities": list(capabilities)} | keys
