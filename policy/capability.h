/* One "namespace:action:scope" string, and what its scope means. */
#pragma once

#include "policy/net/host.h"
#include "policy/util/node.h"

enum grant_kind {
    GRANT_UNKNOWN, /* valid, recorded, and grants nothing */
    GRANT_READ,
    GRANT_WRITE,
    GRANT_CONNECT,
    GRANT_BIND,
    GRANT_HOST, /* network:host and browser:navigate */
    GRANT_LOCALHOST,
    GRANT_PRIVATE,
    GRANT_PEER,
    GRANT_GITHUB,
    GRANT_TERMINAL,
    GRANT_BROWSER,
    GRANT_INVOKE,
};

struct capability {
    char *text;
    const char *scope; /* within `text` */
    enum grant_kind kind;
    unsigned line;
    size_t index;
    bool from_operator; /* --allow */
    bool void_scope;    /* the scope is unusable, so this grants nothing */

    char *path;               /* read, write */
    uint16_t port;            /* connect, bind; 0 for "*" */
    struct host_pattern host; /* host */
    struct range range;       /* private */
};

/* Returns false if `text` breaks the grammar. Says nothing of the scope: see capability_check(). */
bool capability_parse(struct capability *out, const char *text);
void capability_free(struct capability *capability);

/* Reports an illegal scope as an error, and a useless or misspelt capability as a warning. */
void capability_check(const struct capability *capability, const struct node *place,
                      struct diags *diags);

bool capability_is_extension(const struct capability *capability);

/* Equal namespace and action, then a glob on the scope. */
bool capability_matches(const struct capability *capability, const char *request);

/* The narrowest capability that grants a host, or lets one resolve to a private address. The caller
 * frees it. */
char *capability_for_host(const struct host *host);
char *capability_for_address(const struct address *address);

/* NULL, or how a path fails to be absolute and canonical, as a phrase that follows it. */
const char *path_fault(const char *path);

/* Whether a manifest may name the path: /workspace, /context, /tmp, /app, or below one. */
bool path_is_declarable(const char *path);
bool path_is_in_node_modules(const char *path); /* Such a write path is never created. */
