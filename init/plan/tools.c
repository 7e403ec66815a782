#include "init/plan/tools.h"

#include <stdlib.h>

#include "init/os/env.h"
#include "policy/util/file.h"

#define GO_DOWNLOADS                                                                               \
    .moves = MOVES_TO_DOWNLOAD, .host = "proxy.golang.org",                                        \
    .source_files = "$XDG_CONFIG_HOME/go/env", .source_variables = "GOPROXY"

/* clang-format off */
const struct tool_folder tool_folders[] = {
    { "XDG_CACHE_HOME", "~/.cache", MOVES_ALWAYS,
      .linked = "ms-playwright/* ms-playwright-go/* puppeteer/*/* Cypress/* node-gyp/* "
                "node/corepack/v1/*/* pypoetry/virtualenvs/*-py* huggingface/hub/*--*",
      .copied = "pre-commit/db.db node/corepack/lastKnownGood.json" },
    { "XDG_DATA_HOME", "~/.local/share", .moves = MOVES_NEVER },

    /* Bun reads .npmrc here or in the home folder, and nowhere else. */
    { "XDG_CONFIG_HOME", "~/.config", MOVES_FOR_SETTINGS,
      { "bun bunx", "bun.lock bun.lockb bunfig.toml" }, .linked = "* .bunfig.toml ../.bunfig.toml" },

    { "CCACHE_DIR", "$XDG_CACHE_HOME/ccache", .moves = MOVES_ALWAYS },

    { "PIP_CACHE_DIR", "$XDG_CACHE_HOME/pip", .moves = MOVES_ALWAYS },
    { "PRE_COMMIT_HOME", "$XDG_CACHE_HOME/pre-commit", MOVES_IF_SET, .copied = "db.db" },
    { "UV_CACHE_DIR", "$XDG_CACHE_HOME/uv", .moves = MOVES_ALWAYS },
    { "UV_TOOL_DIR", "$XDG_DATA_HOME/uv/tools", MOVES_ALWAYS, .linked = "*" },

    { "npm_config_cache", "~/.npm", .moves = MOVES_ALWAYS },
    { "BUN_INSTALL", "~/.bun", .moves = MOVES_NEVER },
    { "BUN_INSTALL_CACHE_DIR", "$BUN_INSTALL/install/cache", .moves = MOVES_ALWAYS },
    { "YARN_CACHE_FOLDER", "$XDG_CACHE_HOME/yarn", .moves = MOVES_IF_SET },
    { "PNPM_HOME", "$XDG_DATA_HOME/pnpm", .moves = MOVES_NEVER },

    /* Only with a sign of pnpm, because npm warns of settings that it does not know. */
    { "npm_config_store_dir", "$PNPM_HOME/store", MOVES_TO_DOWNLOAD,
      { "pnpm pnpx", "pnpm-lock.yaml pnpm-workspace.yaml" },
      { "npm_config_store_dir={new}", "pnpm_config_store_dir={new}" },
      .host = "registry.npmjs.org", .source_files = "~/.npmrc .npmrc",
      .source_variables = "npm_config_registry NPM_CONFIG_REGISTRY",
      .record = "node_modules/.modules.yaml" },

    { "GOCACHE", "$XDG_CACHE_HOME/go-build", .moves = MOVES_ALWAYS },
    { "GOPATH", "~/go", GO_DOWNLOADS, .linked = "bin/* src" },
    { "GOMODCACHE", "$GOPATH/pkg/mod", GO_DOWNLOADS },

    { "CARGO_HOME", "~/.cargo", MOVES_TO_DOWNLOAD,
      .linked = "bin/* credentials credentials.toml", .linked_unless_above = "config config.toml",
      .copied = "registry/index/*/config.json",
      .downloads = "registry/cache/*/* registry/index/*/.cache/[12]/* registry/index/*/.cache/*/*/* "
                   "git/db/*",
      .download_signs = { .files = "Cargo.toml" },
      .host = "index.crates.io",
      .source_files = "$CARGO_HOME/config.toml $CARGO_HOME/config .cargo/config.toml" },

    /* The wrapper locks a file beside each distribution: *.lck is left out. */
    { "GRADLE_USER_HOME", "~/.gradle", MOVES_ALWAYS,
      { "gradle gradlew", "settings.gradle settings.gradle.kts build.gradle build.gradle.kts" },
      { "GRADLE_USER_HOME={new}", "GRADLE_RO_DEP_CACHE={old}/caches" },
      .linked = "gradle.properties init.d init.gradle init.gradle.kts jdks/*[!k] "
                "wrapper/dists/*/*/*[!k] wrapper/dists/*/*/*.ok" },
    { "MAVEN_REPOSITORY", "~/.m2/repository", MOVES_TO_DOWNLOAD, { "mvn mvnw", "pom.xml" },
      { "MAVEN_OPTS+=-Dmaven.repo.local={new}", "MAVEN_OPTS+=-Dmaven.repo.local.tail={old}" },
      .host = "repo.maven.apache.org", .source_files = "~/.m2/settings.xml" },

    { "DOTNET_CLI_HOME", "~", MOVES_ALWAYS, { .programs = "dotnet" },
      .linked = ".nuget/NuGet .nuget/packages/*/* .dotnet/tools", .copied = ".dotnet/*Sentinel" },
    { 0 },
};

const struct tool_store tool_stores[] = {
    { ".ssh", .public = "*.pub config config.d conf.d known_hosts known_hosts2 allowed_signers",
      .serves_agent = true },
    { ".aws", .public = "config" },
    { ".gnupg", .public = "*.conf pubring.* trustdb.gpg" },
    { .path = ".kube" },
    { .path = ".docker/config.json" },
    { ".config/gh", .public = "config.yml" },
    { .path = ".netrc" },
    { ".npmrc", .variables = "NPM_CONFIG_USERCONFIG npm_config_userconfig",
      .harmless_keys = "registry @*:registry replace-registry-host prefix cafile ca ca[] before tag "
                       "omit omit[] include include[] save-prefix install-strategy audit-level "
                       "loglevel script-shell shell access scope init-* init.* node-linker "
                       "allow-git allow-scripts min-release-age* minimum-release-age* "
                       "*hoist-pattern[] only-built-dependencies[] resolution-mode" },
    { .path = ".pypirc" },
    { .path = ".git-credentials" },
    { 0 },
};

const struct tool_need tool_needs[] = {
    { "gdb lldb strace ltrace", NEEDS_DEBUG, 1 },
    { "initdb postgres pg_ctl fakeroot", NEEDS_IPC, 1 },
    { "python* *.py pytest uv uvx tox nox poetry", NEEDS_SHARED_MEMORY, 1 },
    { "tmux screen expect", NEEDS_TERMINALS, 1 },
    { "dotnet", NEEDS_TMP, 1 },
    { "git", NEEDS_REPOSITORY, 128 },
    { "ssh ssh-add scp sftp", NEEDS_AGENT, 2 },
    { 0 },
};
/* clang-format on */

const char *const tool_temporary_assignments[] = {
    "TMPDIR={new}",
    "TMUX_TMPDIR={new}",
    "JAVA_TOOL_OPTIONS+=-Djava.io.tmpdir={new}",
    NULL,
};

/* There chown() to another user fails with EINVAL, and fakeroot expects EPERM. */
const char tool_namespace_assignment[] = "FAKEROOTDONTTRYCHOWN=1";

/* The first word that is no assignment; after a program that runs another, any word. */
static bool simple_command_names(const struct strings *words, const struct strings *names)
{
    static const char *const prefixes[] = { "!",    "{",     "do",      "then",    "else",
                                            "if",   "exec",  "env",     "command", "time",
                                            "nice", "nohup", "timeout", "xargs",   NULL };
    bool is_prefixed = false;

    for (size_t i = 0; i < words->count; i++) {
        const char *name = path_leaf(words->items[i]);

        for (size_t j = 0; j < names->count; j++)
            if (glob_match(names->items[j], name))
                return true;
        is_prefixed |= word_index(name, prefixes) >= 0;
        if (!is_prefixed && !strchr(words->items[i], '='))
            return false;
    }
    return false;
}

bool command_names(const struct strings *command, const char *programs)
{
    AUTO_STRINGS struct strings names = { 0 }, pieces = { 0 };

    strings_split(&names, programs, " ");
    bool found = simple_command_names(command, &names);
    for (size_t i = 2; i < command->count; i++)
        if (glob_match("-*c", command->items[i - 1]))
            strings_split(&pieces, command->items[i], "\n;&|()`");
    for (size_t i = 0; i < pieces.count && !found; i++) {
        AUTO_STRINGS struct strings words = { 0 };

        strings_split(&words, pieces.items[i], " \t'\"");
        found = simple_command_names(&words, &names);
    }
    return found;
}

bool command_needs(const struct strings *command, enum need need)
{
    for (const struct tool_need *row = tool_needs; row->programs; row++)
        if (row->need == need && command_names(command, row->programs))
            return true;
    return false;
}

char *tool_folder_path(const struct tool_folder *row, const struct strings *env)
{
    const char *given = env_get(env, row->variable);

    /* Of a list of folders, tools write in the first. */
    return given ? xstrndup(given, strcspn(given, ":")) : tool_path(row->usual, env);
}

char *tool_path(const char *path, const struct strings *env)
{
    AUTO_FREE char *first = xstrndup(path, strcspn(path, "/"));
    const char *rest = path + strlen(first), *home = env_get(env, "HOME");

    if (streq(first, "~"))
        return home && home[0] == '/' ? xformat("%s%s", home, rest) : NULL;
    for (const struct tool_folder *row = tool_folders; row->variable && first[0] == '$'; row++) {
        if (streq(row->variable, first + 1)) {
            AUTO_FREE char *folder = tool_folder_path(row, env);

            return folder ? xformat("%s%s", folder, rest) : NULL;
        }
    }
    return xstrdup(path);
}

void tool_assign(struct strings *env, const char *assignment, const char *new, const char *old,
                 const struct strings *named)
{
    AUTO_FREE char *name = xstrndup(assignment, strcspn(assignment, "+="));
    const char *value = strchr(assignment, '=') + 1, *slot = strchr(value, '{');
    const char *folder = !slot ? "" : starts_with(slot, "{new}") ? new : old;
    const char *earlier = env_get(env, name);
    bool appends = assignment[strlen(name)] == '+';
    AUTO_TEXT struct text result = { 0 };

    /* Options are split at spaces, and not every tool takes quotes. */
    if (!folder || strings_has(named, name) || (appends && strpbrk(folder, " \t\n'\"")))
        return;
    if (appends && earlier)
        text_printf(&result, "%s ", earlier);
    text_add(&result, value, strcspn(value, "{"));
    text_printf(&result, "%s%s", folder, slot ? slot + strlen("{new}") : "");
    env_set(env, name, "%s", result.data);
}
