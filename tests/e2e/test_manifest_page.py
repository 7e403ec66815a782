"""The examples in docs/manifest.md give what the page shows."""

import json
import re

from harness import REPO

PAGE = (REPO / "docs/manifest.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_the_examples(folder):
    first, restricted, faulty = blocks("yaml")
    for text, shown in zip((first, faulty), blocks("console"), strict=True):
        folder.write("berth.yml", text)
        result = folder.run("--check-policy")
        assert "$ agent-init --check-policy\n" + result.err + result.out == shown
    assert folder.check("--strict", folder.write("berth.yml", restricted))["ok"]
    assert folder.compile(first) == json.loads(*blocks("json"))
