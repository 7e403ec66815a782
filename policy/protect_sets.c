#include "policy/protect_sets.h"

#include "policy/util/base.h"

/* clang-format off */
static const char *const hook_managers[] = {
    ".husky", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml", "lefthook-local.yml",
    NULL,
};

static const char *const tool_settings[] = {
    /* Editors. */
    ".vscode", "*.code-workspace", ".idea", ".zed", ".devcontainer", ".devcontainer.json",
    ".exrc", ".nvim.lua", ".dir-locals.el",
    /* Shells. */
    ".envrc", ".direnv", "mise.toml", ".mise.toml", ".bashrc", ".bash_profile", ".profile",
    ".zshrc", ".zshenv", ".zprofile",
    /* Agents. */
    ".mcp.json", ".claude", ".codex", ".cursor", ".cursorrules", ".gemini", ".windsurf",
    ".opencode", "opencode.json", ".aider.conf.yml", "AGENTS.md", "CLAUDE.md", "CLAUDE.local.md",
    "GEMINI.md",
    /* Ourselves. */
    "berth.yml",
    NULL,
};
/* clang-format on */

static const char *const env_files[] = { ".env", ".env.*", NULL };
static const char *const env_samples[] = { ".env.example", ".env.sample", ".env.template", NULL };
static const char *const none[] = { NULL };

static const struct protect_set sets[] = {
    { "git", hook_managers, none, .covers_repositories = true, .is_run_later = true },
    { "tools", tool_settings, none, .covers_manifest = true, .is_run_later = true },
    { "env", env_files, env_samples, .hides = true },
};

const char *const protect_set_names[] = { "git", "tools", "env", NULL };

const struct protect_set *protect_set_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        if (streq(sets[i].name, name))
            return &sets[i];
    return NULL;
}
