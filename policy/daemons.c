#include "policy/daemons.h"

#include <stdlib.h>

#include "policy/util/file.h"
#include "policy/util/node_yaml.h"
#include "policy/util/schema.h"

#define DAEMONS_MAX   64
#define READY_TIMEOUT 5.0

static char *optional_string(const struct node *node, struct diags *diags)
{
    return node && expect_type(node, NODE_STRING, diags) ? xstrdup(node->text) : NULL;
}

/* In [sleep, 5] or [true], a number or a boolean is the word as it was written. */
static char *optional_word(const struct node *node, struct diags *diags)
{
    if (node && (node->type == NODE_NUMBER || node->type == NODE_BOOL))
        return xstrdup(node->text);
    return optional_string(node, diags);
}

static void read_command(struct strings *out, const struct node *list, struct diags *diags)
{
    if (!expect_type(list, NODE_LIST, diags))
        return;
    if (list->count == 0) {
        node_error(diags, list, "is empty");
        diag_fix(diags, "list the program and its arguments");
    }
    for (size_t i = 0; i < list->count; i++) {
        char *word = optional_word(list->items[i], diags);

        if (word)
            strings_adopt(out, word);
    }
}

static void read_readiness(struct daemon *daemon, const struct node *map, struct diags *diags)
{
    static const char *const keys[] = { "socket", "file", "mount", "timeout", NULL };
    static const enum readiness kinds[] = { READY_SOCKET, READY_FILE, READY_MOUNT };
    const struct node *path = NULL;
    unsigned given = 0;

    daemon->readiness = READY_AT_ONCE;
    daemon->ready_timeout = READY_TIMEOUT;
    if (!expect_type(map, NODE_MAP, diags))
        return;
    reject_unknown_keys(map, keys, diags);
    expect_duration(node_get(map, "timeout"), &daemon->ready_timeout, diags);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (node_get(map, keys[i])) {
            path = node_get(map, keys[i]);
            daemon->readiness = kinds[i];
            given++;
        }
    }
    if (given != 1) {
        node_error(diags, map, "needs exactly one of socket, file and mount");
        diag_fix(diags, "write it like {socket: /tmp/daemon.sock, timeout: 5s}");
    } else if ((daemon->ready_path = optional_string(path, diags)) && path_fault(path->text)) {
        node_error(diags, path, "\"%s\" %s", path->text, path_fault(path->text));
        diag_fix(diags, "give a full, plain path");
    }
}

static void read_unless(struct daemon *daemon, const struct node *node, struct diags *diags)
{
    AUTO_FREE char *setting = optional_string(node, diags);

    if (setting && strchr(setting, '=')) {
        strings_add(&daemon->unless, setting);
    } else if (setting) {
        node_error(diags, node, "is not NAME=value");
        diag_fix(diags, "write it like BERTH_TEST_MODE=1");
    }
}

static void read_daemon(struct daemon *daemon, const struct node *map, struct diags *diags)
{
    static const char *const keys[] = { "name", "command", "user",    "when", "unless",
                                        "env",  "ready",   "restart", NULL };
    static const char *const restarts[] = { [RESTART_ALWAYS] = "always",
                                            [RESTART_ON_FAILURE] = "on-failure",
                                            [RESTART_NEVER] = "never",
                                            NULL };
    const struct node *command = require_key(map, "command", "command: [program, argument]", diags);
    const struct node *user = node_get(map, "user"), *unless = node_get(map, "unless");
    int restart = expect_word(node_get(map, "restart"), restarts, diags);

    reject_unknown_keys(map, keys, diags);
    daemon->name = optional_string(require_key(map, "name", "name: my-daemon", diags), diags);
    read_command(&daemon->command, command, diags);
    daemon->user = optional_word(user, diags);
    daemon->when = optional_string(node_get(map, "when"), diags);
    if (unless && unless->type == NODE_LIST)
        for (size_t i = 0; i < unless->count; i++)
            read_unless(daemon, unless->items[i], diags);
    else
        read_unless(daemon, unless, diags);
    expect_variables(node_get(map, "env"), &daemon->env, diags);
    read_readiness(daemon, node_get(map, "ready"), diags);
    daemon->restart = restart < 0 ? RESTART_ALWAYS : (enum restart)restart;
}

void daemons_parse(const struct text *source, struct daemons *out, struct diags *diags)
{
    static const char *const keys[] = { "services", NULL };
    AUTO_NODE struct node *root = node_parse_yaml(source, diags);
    AUTO_STRINGS struct strings names = { 0 };

    if (!root || root->type == NODE_NULL || !expect_type(root, NODE_MAP, diags))
        return;
    reject_unknown_keys(root, keys, diags);
    const struct node *list = node_get(root, "services");
    if (!expect_type(list, NODE_LIST, diags))
        return;
    if (list->count > DAEMONS_MAX) {
        node_error(diags, list, "has %zu entries; the limit is %d", list->count, DAEMONS_MAX);
        diag_fix(diags, "list fewer");
        return;
    }
    for (size_t i = 0; i < list->count; i++) {
        if (!expect_type(list->items[i], NODE_MAP, diags))
            continue;
        struct daemon *daemon = APPEND(out->items, out->count);
        read_daemon(daemon, list->items[i], diags);
        if (daemon->name && strings_has(&names, daemon->name)) {
            node_error(diags, list->items[i], "a second service is named %s", daemon->name);
            diag_fix(diags, "rename one");
        }
        strings_add(&names, daemon->name ? daemon->name : "");
    }
}

void daemons_free(struct daemons *daemons)
{
    for (size_t i = 0; i < daemons->count; i++) {
        struct daemon *daemon = &daemons->items[i];

        free(daemon->name);
        free(daemon->user);
        free(daemon->when);
        strings_free(&daemon->unless);
        free(daemon->ready_path);
        strings_free(&daemon->command);
        strings_free(&daemon->env);
    }
    free(daemons->items);
    *daemons = (struct daemons){ 0 };
}
