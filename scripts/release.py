"""Writes the files of a release that are neither a tarball nor a Debian package.

usage: release.py wheel VERSION ARCH FOLDER INSTALLED    INSTALLED is a prefix that make has filled
       release.py sbom VERSION ARCH SOURCES BINARY GCC   prints a CycloneDX list of what is linked
"""

import base64
import hashlib
import json
import os
import sys
import time
import zipfile
from pathlib import Path
from urllib.parse import quote

MODULE = Path(__file__).parent / "python/agent_init"
SUMMARY = "Runs an AI agent's commands with only the files and hosts that they are granted"
ZIP_EPOCH = 315532800  # 1980, the earliest time that the format has

# The libraries that come from a binary package, whose name is not the library's.
BINARY_PACKAGES = {"llhttp": "libllhttp-source", "musl": "musl-dev"}


def headers(*pairs: tuple[str, str]) -> bytes:
    return "".join(f"{name}: {value}\n" for name, value in pairs).encode()


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def wheel(version: str, arch: str, folder: str, installed: str) -> None:
    """The binary is static, so it suits glibc's systems and musl's alike."""
    # pip install --platform does not take the two names of that manylinux for one.
    platforms = [f"{kind}_{arch}" for kind in ("manylinux2014", "manylinux_2_17", "musllinux_1_1")]
    stem, docs = f"agent_init-{version}", Path(installed, "share/doc/agent-init")
    binary, info = f"{stem}.data/scripts/agent-init", f"{stem}.dist-info"
    metadata = headers(
        ("Metadata-Version", "2.1"),
        ("Name", "agent-init"),
        ("Version", version),
        ("Summary", SUMMARY),
        ("License", "Apache-2.0"),
        ("Classifier", "Operating System :: POSIX :: Linux"),
        ("Classifier", "Typing :: Typed"),
        ("Requires-Python", ">=3.9"),
        ("Description-Content-Type", "text/markdown"),
    )
    files = {
        "agent_init/__init__.py": (MODULE / "__init__.py").read_bytes(),
        "agent_init/py.typed": b"",
        binary: Path(installed, "bin/agent-init").read_bytes(),
        f"{info}/LICENSE": (docs / "copyright").read_bytes(),
        f"{info}/METADATA": metadata + b"\n" + (docs / "docs/commands.md").read_bytes(),
        f"{info}/WHEEL": headers(
            ("Wheel-Version", "1.0"),
            ("Generator", "agent-init"),
            ("Root-Is-Purelib", "false"),
            *(("Tag", f"py3-none-{platform}") for platform in platforms),
        ),
    }
    record = "".join(record_line(name, data) for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    path = Path(folder, f"{stem}-py3-none-{'.'.join(platforms)}.whl")
    made = time.gmtime(max(int(os.environ["SOURCE_DATE_EPOCH"]), ZIP_EPOCH))[:6]
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name, made)
            entry.external_attr = (0o100755 if name == binary else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    path.chmod(0o644)
    print(f"  OUT {path}")


def sha256(digest: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": digest}]


def library(name: str, version: str, arch: str, digests: dict[str, str]) -> dict[str, object]:
    """Its hash is that of the binary package, or of the .dsc, which lists the source's files."""
    package = BINARY_PACKAGES.get(name, name)
    endings = (".dsc", "_all.deb", f"_{arch}.deb")
    [file] = [each for each in digests if each.startswith(f"{package}_") and each.endswith(endings)]
    kind = "source" if file.endswith(".dsc") else file.removesuffix(".deb").rpartition("_")[2]
    return {
        "type": "library",
        "bom-ref": name,
        "name": name,
        "version": version,
        "description": f"From Debian's {file}",
        "purl": f"pkg:deb/debian/{package}@{quote(version, safe='~:')}?arch={kind}",
        "hashes": sha256(digests[file]),
    }


def sbom(version: str, arch: str, sources: str, binary: str, gcc: str) -> None:
    def rows(name: str) -> list[list[str]]:
        return [line.split() for line in Path(sources, name).read_text().splitlines()]

    digests = {file: digest for digest, file in rows("SHA256SUMS")}
    components = [library(name, number, arch, digests) for name, number in rows("versions")]
    components.append({"type": "library", "bom-ref": "libgcc", "name": "libgcc", "version": gcc})
    own = {
        "type": "application",
        "bom-ref": "agent-init",
        "name": "agent-init",
        "version": version,
        "licenses": [{"license": {"id": "Apache-2.0"}}],
        "hashes": sha256(hashlib.sha256(Path(binary).read_bytes()).hexdigest()),
    }
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": own},
        "components": components,
        "dependencies": [{"ref": "agent-init", "dependsOn": [c["bom-ref"] for c in components]}],
    }
    print(json.dumps(document, indent=2))


if __name__ == "__main__":
    if len(sys.argv) == 6 and sys.argv[1] == "wheel":
        wheel(*sys.argv[2:])
    elif len(sys.argv) == 7 and sys.argv[1] == "sbom":
        sbom(*sys.argv[2:])
    else:
        sys.exit(__doc__)
