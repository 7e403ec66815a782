"""The usual credential stores: what is hidden, what is shown again, and the ssh-agent."""

import pytest

from harness.tools import HOME, USUAL_ABIS, Laptop

WW = "agent-init --containment workspace-write"


@pytest.fixture
def laptop(box):
    laptop = Laptop(box)
    for name in (".aws/config", ".aws/credentials", ".aws/sso/cache", ".netrc"):
        laptop.write(f"~/{name}", f"{name}\n", mode=0o600)
    return laptop


def readable(laptop, *flags):
    script = "cd; cat .aws/config .aws/credentials .aws/sso/cache .netrc 2>/dev/null || true"
    return laptop.contained(script, *flags).ok().out.split()


def test_show_brings_back_a_store_or_a_file_in_one(laptop):
    assert readable(laptop) == []
    assert readable(laptop, "--show", f"{HOME}/.netrc") == [".netrc"]
    assert readable(laptop, "--show", "../.aws/config") == [".aws/config"]
    assert readable(laptop, "--show", "../.aws/sso") == [".aws/sso/cache"]
    assert len(readable(laptop, "--show", "../.aws")) == 3


def test_hide_wins_over_show(laptop):
    assert readable(laptop, "--show", "../.aws/config", "--hide", "../.aws") == []
    assert len(readable(laptop, "--show", "../.aws", "--hide", "../.aws/credentials")) == 2


def test_show_refuses_a_path_that_no_store_hides(laptop):
    laptop.contained("true", "--show", "../.gitconfig").refused("is not in a credential store")
    laptop.contained("true", "--show", "..").refused("is not in a credential store")


def test_why_knows_of_show(laptop):
    def why(name, flags=""):
        return laptop.plain(f"{WW} {flags} --why filesystem:read:{HOME}/.aws/{name}")

    assert f"--show {HOME}/.aws/config" in why("config").out
    assert why("config", "--show ../.aws/config").code == 0
    assert why("credentials", "--show ../.aws/config").code == 1


def test_a_store_that_is_a_link_to_nothing_is_no_obstacle(laptop):
    laptop.plain("ln -sf /dev/null ~/.netrc").ok()
    assert laptop.contained("cat ~/.netrc; echo >/dev/null").ok().err == ""


def test_a_store_that_links_into_a_hard_linked_nix_store_is_no_obstacle(laptop):
    box = laptop.box
    box.write("/nix/store/a-config", "settings", mode=0o444)
    box.mkdir("/nix/store/.links")
    box.path("/nix/store/.links/a").hardlink_to(box.path("/nix/store/a-config"))
    laptop.plain(
        "ln -sf /nix/store/a-config ~/.aws/config; ln -s /nix/store/a-config ~/.npmrc"
    ).ok()
    assert laptop.contained("! cat ~/.aws/credentials 2>/dev/null").ok().err == ""


def test_a_copy_by_hard_links_gets_one_warning_of_the_secrets(laptop):
    laptop.plain("mkdir /tmp/backup; cp -al ~/.aws ~/.netrc /tmp/backup").ok()
    result = laptop.contained("cat ~/.aws/credentials ~/.netrc 2>/dev/null || true").ok()
    (warning,) = result.err.splitlines()
    assert result.out == "" and "/.aws/config" not in warning
    assert "3 secrets" in warning and "hard link" in warning
    laptop.contained("true", "--hide", "../.netrc").refused("another hard link")


@pytest.fixture
def signer(laptop):
    """Runs a script unconfined, beside an agent that holds the user's key."""
    laptop.needs("ssh-agent")
    laptop.plain("""
        mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/key
        echo "a@example.com $(cat ~/.ssh/key.pub)" >~/.ssh/allowed_signers
        git config --global gpg.format ssh; git config --global user.signingKey ~/.ssh/key.pub
        git config --global gpg.ssh.allowedSignersFile ~/.ssh/allowed_signers; git init -q
    """).ok()
    return lambda script: laptop.run("ssh-agent", "sh", "-ec", f"ssh-add -q ~/.ssh/key; {script}")


@pytest.mark.parametrize("abi", USUAL_ABIS)
def test_with_ssh_agent_signs_a_commit_and_shows_no_key(laptop, signer, abi):
    laptop.at_abi(abi)
    commit = "git commit -qS --allow-empty -m signed"
    signer(commit).ok()
    assert signer(f"{WW} {commit}").code != 0
    script = f"{commit}; git log --format=%G?; ! cat ~/.ssh/key"
    assert signer(f"{WW} --with ssh-agent sh -ec '{script}'").ok().out == "G\nG\n"


@pytest.mark.parametrize("abi", USUAL_ABIS)
def test_the_agent_is_out_of_reach_without_it(laptop, signer, abi):
    laptop.at_abi(abi)
    signer("ssh-add -l").ok()
    signer(f"{WW} --env SSH_AUTH_SOCK ssh-add -l").refused("--with ssh-agent", code=2)


def test_a_public_name_that_leads_to_a_key_shows_nothing(laptop, signer):
    laptop.plain("cd ~/.ssh; ln -s key soft.pub; ln -s ../.netrc config").ok()
    script = "cd ~/.ssh; cat soft.pub config || true"
    assert signer(f"{WW} --with ssh-agent sh -c '{script}'").ok().out == ""


def test_with_ssh_agent_needs_an_agent(laptop):
    laptop.contained("true", "--with", "ssh-agent").refused("SSH_AUTH_SOCK")
    laptop.contained("true", "--with", "ssh-agent", env={"SSH_AUTH_SOCK": "/tmp"}).refused("socket")


def test_a_read_grant_on_a_store_points_to_show(laptop):
    result = laptop.contained("true", "--allow", f"filesystem:read:{HOME}/.netrc").ok()
    assert f"--show {HOME}/.netrc" in result.err and "policy file" not in result.err
    assert laptop.contained("true", "--allow", "filesystem:read:/etc").ok().err == ""


def test_settings_behind_a_link_are_shown_but_never_writable(laptop, signer):
    laptop.write("~/dotfiles/config", "Port 1\n")
    laptop.plain("ln -s ~/dotfiles/config ~/.ssh/config").ok()
    agent = f"{WW} --with ssh-agent"
    assert signer(f"{agent} cat ~/.ssh/config").ok().out == "Port 1\n"
    assert signer(f"cd ~/dotfiles; {agent} sh -c 'echo >>config || rm config'").code != 0


@pytest.mark.parametrize("target", ["~", "~/.aws", "~/.aws/config", "~/.ssh/key"])
def test_a_link_that_was_aimed_elsewhere_shows_no_store(laptop, signer, target):
    laptop.plain(f"ln -s {target} ~/way; ln -s ~/way ~/.ssh/config; ln -s ~/way ~/.ssh/conf.d").ok()
    assert signer(f"{WW} --with ssh-agent cat ~/.ssh/key ~/.aws/config").out == ""
