/* What the bus, the broker and the relay have in common: reading a configuration, giving up
 * privileges, the loop, and the channel to init. A helper that cannot start refuses. */
#pragma once

#include <ev.h>
#include <stdnoreturn.h>

#include "init/confine/landlock.h"
#include "init/ipc/channel.h"
#include "init/ipc/helper_config.h"
#include "init/ipc/helper_table.h"

struct helper {
    struct ev_loop *loop;
    const struct helper_config *config; /* the start of the helper's own, until the next comes */
    struct counters *counters;
    int usual_ttl;
    struct ruleset ruleset; /* Grants nothing until start() adds to it. */
};

struct helper_ops {
    enum helper_id id;
    coder *config_coder;
    size_t config_size;
    uint64_t handled_net;

    void (*start)(struct helper *helper); /* still privileged */

    /* These may be NULL. A new configuration has the same apps and descriptors as the old, which is
     * freed when reconfigure() returns. */
    void (*reconfigure)(struct helper *helper);
    void (*on_note)(const struct note *note);
    void (*stop)(void); /* just before a clean exit */
};

noreturn void helper_run(const struct helper_ops *ops);

/* Calls `adopt` with each connection, which is non-blocking. */
void helper_listen(struct helper *helper, int fd, void (*adopt)(void *context, int fd),
                   void *context);
void helper_allow_path(const struct helper *helper, const char *path, uint64_t rights);

/* Whether a TCP client is a fenced app of another agent-init that shares our loopback. */
bool helper_is_foreign_app(const struct helper *helper, int client);
