/* One "namespace:action:scope" string, and the rights that it stands for. */
#pragma once

#include "policy/net/host.h"
#include "policy/util/node.h"

/* The means by which something is granted. Outside policy/, only these are known, not the kinds. */
enum mechanism {
    MECHANISM_NONE, /* It is only recorded. */
    MECHANISM_READ,
    MECHANISM_WRITE,
    MECHANISM_CONNECT,
    MECHANISM_BIND,
    MECHANISM_LOOPBACK,   /* any port, between the app's own processes */
    MECHANISM_SOCKET,     /* connecting to a daemon's */
    MECHANISM_APP_SOCKET, /* connecting to the app that the scope names */
    MECHANISM_GROUP,
    MECHANISM_DEBUG, /* These two are groups of system calls. */
    MECHANISM_IPC,
    MECHANISM_HOST, /* These three are routes of the broker. */
    MECHANISM_RANGE,
    MECHANISM_GITHUB,
};

struct right {
    enum mechanism mechanism;
    char *path;          /* read, write, socket */
    const char *purpose; /* socket */
    uint16_t port;       /* connect, bind; 0 for any */
    unsigned group;
    struct host_pattern host;
    struct range range;
};

struct capability {
    char *text;
    const char *scope; /* within `text` */
    const struct kind *kind;
    struct right right; /* what the scope says */
    bool void_scope;    /* The scope is unusable, so `right` is not granted. */
    unsigned line;
    size_t index;
    bool from_operator; /* --allow or --grant */
    bool is_live;       /* the second */
};

struct lint;
struct policy;
struct site;

/* What capabilities of one prefix mean. Any pointer may be NULL. */
struct kind {
    enum mechanism mechanism;  /* of the scope */
    const struct right *fixed; /* granted whatever the scope, up to MECHANISM_NONE */
    bool is_extension;         /* Berth does not know it. */

    /* Fills in the rest of `right`. Returns whether the scope is usable. */
    bool (*parse)(struct right *right, const char *scope);

    /* Reports what is wrong with the line itself, and with it in the policy as a whole. */
    void (*check)(const struct capability *, const struct node *place, struct diags *);
    void (*lint)(const struct capability *, const struct lint *);

    /* Adds to the policy's lists what its rights do not. */
    void (*compile)(const struct capability *, struct policy *, const struct site *);

    /* The sentence for --describe. With an `end`, the scopes are listed before that. */
    const char *lead, *end;
};

void capability_free(struct capability *capability);

/* What the capability grants by that mechanism, or NULL. It lives as long as the capability. */
const struct right *capability_right(const struct capability *capability, enum mechanism mechanism);

/* The flag that gave it, or else `file`. */
const char *capability_source(const struct capability *capability, const char *file);

/* Whether the broker alone enforces it, so that it can be granted and revoked in a running app. */
bool capability_can_change(const struct capability *capability);

/* Equal namespace and action, then a glob on the scope. */
bool capability_matches(const struct capability *capability, const char *request);

/* The narrowest capability that grants a host, or lets one resolve to a private address. The caller
 * frees it. */
char *capability_for_host(const struct host *host);
char *capability_for_address(const struct address *address);
