"""--with git, where a working tree's metadata lies outside the current folder."""

import pytest

from harness.tools import HOME, WRITE, Laptop

COMMIT = "echo x >>new; git add new; git commit -qm made; git log -1 --format=%s"
GIT = ("--with", "git")
PLACES = {
    "worktree": "linked",
    "subfolder": "main/src",
    "submodule": "main/module",
    "subfolder of a worktree": "linked/src",
    "worktree of a submodule": "module-linked",
}


@pytest.fixture
def laptop(box):
    laptop = Laptop(box)
    laptop.plain("""
        cd; for name in main library victim; do
            git init -q $name; mkdir $name/src; touch $name/src/a
            git -C $name add .; git -C $name commit -qm first
        done
        git -C main -c protocol.file.allow=always submodule -q add ~/library module
        git -C main commit -qm module; git -C main worktree add -q ../linked
        git -C main/module worktree add -q ~/module-linked
        git -C victim worktree add -q ../victim-linked
    """).ok()
    return laptop


@pytest.mark.parametrize("place", PLACES)
def test_a_commit_needs_with_git_and_the_failure_says_so(laptop, place):
    cwd = f"{HOME}/{PLACES[place]}"
    laptop.plain(COMMIT, cwd=cwd).ok()
    laptop.contained(COMMIT, cwd=cwd).refused("--with git", code=128)
    assert laptop.contained(COMMIT, *GIT, cwd=cwd).ok().out == "made\n"


def test_the_hint_is_in_the_json_and_only_after_such_a_failure(laptop):
    cwd = f"{HOME}/linked"
    result = laptop.contained(COMMIT, "--json", cwd=cwd)
    assert result.json()["hints"] == ["--with git"] and result.err == ""
    assert "--with" not in laptop.contained("git log >/dev/null; exit 1", cwd=cwd).err
    assert "--with" not in laptop.contained("git nonsense-option --x; exit 128").err
    assert "--with" not in laptop.contained("git show nothing", cwd=f"{HOME}/main").err


def test_it_leaves_hooks_settings_and_the_other_tree_unwritable(laptop):
    script = """
        for path in .git/hooks/pre-commit .git/config src/a; do
            if (echo >>~/main/$path) 2>/dev/null; then echo $path; fi
        done
    """
    assert laptop.contained(script, *GIT, cwd=f"{HOME}/linked").ok().out == ""
    assert len(laptop.plain(script).out.split()) == 3


FORGERIES = {
    "pointer": "echo gitdir: ~/victim/.git >.git",
    "pointer to another's worktree": "echo gitdir: ~/victim/.git/worktrees/victim-linked >.git",
    "pointer to another's submodule": "echo gitdir: ~/main/.git/modules/module >.git",
    "link": "ln -s ~/victim/.git .git",
    "entry of its own": """
        mkdir -p worktrees/a; echo gitdir: $PWD/worktrees/a >.git
        echo $PWD/.git >worktrees/a/gitdir; echo ~/victim/.git >worktrees/a/commondir
    """,
    "commondir": "git init -q; echo ~/victim/.git >.git/commondir",
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forged_dot_git_gains_nothing(laptop, forgery):
    laptop.contained(FORGERIES[forgery]).ok()
    before = laptop.files()
    script = "touch ~/victim/.git/new || touch ~/main/.git/modules/module/new"
    result = laptop.contained(script, *GIT)
    assert result.code != 0 and laptop.files() == before
    assert "--with git" not in laptop.contained("git commit --allow-empty -m x").err


def test_a_repository_of_the_home_folder_is_not_granted(laptop):
    laptop.plain("git init -q ~").ok()
    assert laptop.contained("touch ~/.git/new", *GIT).code != 0


def test_outside_a_repository_it_changes_nothing(laptop):
    assert laptop.run("agent-init", *WRITE, *GIT, "touch", "file").ok().err == ""
