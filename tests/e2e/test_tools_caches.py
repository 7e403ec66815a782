"""Where a contained command's tools write, and what of the user's they still find."""

import pytest

from harness.tools import HOME, NETWORK, PROJECT, WRITE, Laptop


@pytest.fixture
def laptop(box):
    return Laptop(box)


def variables(laptop, *flags, **env):
    out = laptop.run("agent-init", *WRITE, *flags, "env", "-0", env=env).ok().out
    return dict(entry.split("=", 1) for entry in out.split("\0") if entry)


def test_caches_are_private_even_when_the_user_has_placed_them(laptop):
    placed = {"BUN_INSTALL": f"{HOME}/.bun", "PIP_CACHE_DIR": f"{HOME}/p", "PRE_COMMIT_HOME": "/x"}
    seen = variables(laptop, **placed)
    for name in ("BUN_INSTALL_CACHE_DIR", "PIP_CACHE_DIR", "PRE_COMMIT_HOME", "UV_TOOL_DIR"):
        assert seen[name].startswith(seen["TMPDIR"] + "/")
    assert seen["BUN_INSTALL"] == placed["BUN_INSTALL"]


def test_downloads_move_only_when_their_registry_is_granted(laptop):
    def moved(*flags, **env):
        return {"CARGO_HOME", "GOMODCACHE"} & variables(laptop, *flags, **env).keys()

    assert moved() == moved(*NETWORK) == set()
    assert moved("--allow", "network:host:*.crates.io") == {"CARGO_HOME"}
    assert moved(*NETWORK, GOPROXY="http://registry.test,direct") == {"GOMODCACHE"}
    assert moved("--allow", "network:connect:*") == {"CARGO_HOME", "GOMODCACHE"}
    laptop.write("~/.cargo/config.toml", 'registry = "sparse+http://registry.test/"')
    assert moved(*NETWORK) == {"CARGO_HOME"}


def test_a_granted_cache_stays_where_it_is(laptop):
    script = """
        mkdir -p "${XDG_CACHE_HOME:-$HOME/.cache}/mine" "${PIP_CACHE_DIR:-$HOME/.cache/pip}"
        touch "${XDG_CACHE_HOME:-$HOME/.cache}/mine/$N" "${PIP_CACHE_DIR:-$HOME/.cache/pip}/$N"
    """
    for n, parts in enumerate([[], [".cache"], [".cache/pip"], [".cache/mine"]]):
        flags = [f"--allow=filesystem:write:{HOME}/{part}" for part in parts]
        laptop.contained(script, *flags, env={"N": n}).ok()
    cache = laptop.path("~/.cache")
    written = {str(path.relative_to(cache)) for path in cache.glob("*/*")}
    assert written == {"mine/1", "pip/1", "pip/2", "mine/3"}


def test_a_named_variable_is_left_alone(laptop):
    flags = ("--env", "XDG_CACHE_HOME", "--env", "JAVA_TOOL_OPTIONS", "--env", "GOCACHE=/given")
    seen = variables(laptop, *flags, XDG_CACHE_HOME="/mine")
    assert (seen["XDG_CACHE_HOME"], seen["GOCACHE"]) == ("/mine", "/given")
    assert "JAVA_TOOL_OPTIONS" not in seen


def test_what_the_user_installed_is_found_and_cannot_be_changed(laptop):
    laptop.write("~/.cache/ms-playwright/chromium-1/chrome", "browser\n")
    laptop.write("~/.cache/pre-commit/db.db", "hooks\n")
    before = laptop.files()
    script = """
        cd "$XDG_CACHE_HOME"; cat ms-playwright/chromium-1/chrome pre-commit/db.db
        mkdir ms-playwright/chromium-2; echo more >>pre-commit/db.db
        ! touch ms-playwright/chromium-1/new
    """
    assert laptop.contained(script).ok().out == "browser\nhooks\n"
    assert laptop.files() == before


@pytest.mark.parametrize("how", ["hidden", "link to a store"])
def test_no_hidden_file_is_copied(laptop, how):
    laptop.write("~/.ssh/db.db", "secret")
    laptop.plain("mkdir ~/.cache; ln -s ../.ssh ~/.cache/pre-commit").ok()
    if how == "hidden":
        laptop.plain("rm ~/.cache/pre-commit; mv ~/.ssh ~/.cache/pre-commit").ok()
    flags = ["--hide", f"{HOME}/.cache/pre-commit"] * (how == "hidden")
    assert laptop.contained('cat "$XDG_CACHE_HOME/pre-commit/db.db"', *flags).out == ""
    assert laptop.plain("cat ~/.cache/pre-commit/db.db").out == "secret"


def test_a_kept_cache_makes_the_next_run_warm(laptop):
    script = 'mkdir -p "$GOCACHE"; echo run >>"$GOCACHE/log"; cat "$GOCACHE/log"'
    assert [laptop.contained(script).ok().out for _ in range(2)] == ["run\n"] * 2
    kept = [laptop.contained(script, "--cache", "../kept").ok().out for _ in range(2)]
    assert kept == ["run\n", "run\nrun\n"]
    assert laptop.path("~/kept").stat().st_mode & 0o077 == 0


def test_links_left_in_a_kept_cache_steer_nothing(laptop):
    laptop.write("~/.cache/pre-commit/db.db", "hooks")
    laptop.write("~/.cache/ms-playwright/chromium-1/chrome", "")
    laptop.write("~/other/db.db", "mine")
    plant = """
        cd "$XDG_CACHE_HOME"; rm -r pre-commit ms-playwright
        ln -s ~/other pre-commit; ln -s ~/other ms-playwright
    """
    laptop.contained(plant, "--cache", "../kept").ok()
    laptop.plain("touch -d yesterday ~/other/db.db").ok()
    before = laptop.files("~/other")
    laptop.contained("true", "--cache", "../kept").ok()
    assert laptop.files("~/other") == before


def test_a_cache_behind_a_link_in_the_workspace_is_refused(laptop):
    laptop.plain("mkdir ~/other; ln -s ~/other kept").ok()
    laptop.contained("true", "--cache", "kept").refused(f"the symbolic link {PROJECT}/kept")


NPMRC = """
    ignore-scripts=true
    registry=https://me:pa55@npm.example.com/team/
    @corp:registry=https://proxy.example.com/aB3dE6gH9jK2mN5pQ8sT/corp/
    //npm.example.com/:_authToken=npm_t0ken
    //other.example.com/:_authToken=${OTHER_TOKEN}
    ; _auth=0ldt0ken
    licence-code=l1cence
"""


def test_npms_settings_hold_and_its_tokens_stay_hidden(laptop):
    laptop.write("~/.npmrc", NPMRC)
    script = 'cat "$NPM_CONFIG_USERCONFIG"; ! cat ~/.npmrc'
    settings = [
        "ignore-scripts=true",
        "registry=https://npm.example.com/team/",
        "@corp:registry=https://proxy.example.com/",
    ]
    assert laptop.contained(script, env={"OTHER_TOKEN": "t"}).ok().out.splitlines() == settings
    named = laptop.contained(script, "--env", "OTHER_TOKEN", env={"OTHER_TOKEN": "t"}).ok()
    assert named.out.splitlines()[3:] == ["//other.example.com/:_authToken=${OTHER_TOKEN}"]


def test_no_copy_is_made_of_settings_that_are_shown_hidden_or_elsewhere(laptop):
    laptop.write("~/.npmrc", NPMRC)
    assert "NPM_CONFIG_USERCONFIG" in variables(laptop)
    assert "NPM_CONFIG_USERCONFIG" not in variables(laptop, "--show", f"{HOME}/.npmrc")
    assert "NPM_CONFIG_USERCONFIG" not in variables(laptop, "--hide", f"{HOME}/.npmrc")
    assert variables(laptop, NPM_CONFIG_USERCONFIG="/x")["NPM_CONFIG_USERCONFIG"] == "/x"


def test_gits_settings_stay_valid_without_the_secret_ones(laptop):
    pairs = [
        ("url.https://t0ken@example.com/.insteadOf", "https://example.com/"),
        ("core.abbrev", "12"),
        ("http.extraHeader", "Authorization: Bearer t0ken"),
        ("credential.helper", ""),
    ]
    env = {"GIT_CONFIG_COUNT": len(pairs), "MAX_TOKENS": 9, "TOKENIZERS_PARALLELISM": "false"}
    for n, (key, value) in enumerate(pairs):
        env |= {f"GIT_CONFIG_KEY_{n}": key, f"GIT_CONFIG_VALUE_{n}": value}
    script = 'git config --list | grep -v ^user; echo "$MAX_TOKENS $TOKENIZERS_PARALLELISM"'
    assert laptop.plain(script, env=env).ok().out.count("t0ken") == 2
    out = laptop.contained(script, env=env).ok().out
    assert out == "core.abbrev=12\ncredential.helper=\n9 false\n"
    assert "t0ken" not in laptop.contained("env", env=env).ok().out


def test_pnpms_record_of_its_store_is_changed_only_for_the_run(laptop):
    laptop.forbid_namespaces()
    record, store = "node_modules/.modules.yaml", f"{HOME}/.local/share/pnpm/store"
    laptop.write(record, f"storeDir: {store}/v10\n")
    laptop.write("~/other", f"{store}\n")
    laptop.write("pnpm", f'#!/bin/sh\ngrep -c "$npm_config_store_dir/v10" {record}', mode=0o755)
    assert laptop.contained("./pnpm", "--cache", "../kept").ok().out == "1\n"
    assert laptop.path(record).read_text() == f"storeDir: {store}/v10\n"
    for link in ("ln -sf", "ln -f"):
        laptop.plain(f"{link} ~/other {record}").ok()
        assert laptop.contained("./pnpm || cat ~/other").out == f"0\n{store}\n"
