/* The inside of a service: what the bus, the broker and the relay have in common. */
#pragma once

#include "init/confine/landlock.h"
#include "init/ipc/channel.h"
#include "init/os/filter.h"
#include "policy/policy.h"

struct service_app {
    uid_t uid;
    int fence_ttl;
    struct policy *policy;
};

struct service {
    const char *name;
    struct ev_loop *loop;
    struct node *config; /* freed once the service runs */
    struct counters *counters;
    struct service_app *apps;
    size_t app_count;
    int usual_ttl;
    struct ruleset ruleset; /* Grants nothing until the service adds to it. */
    void (*on_note)(const struct note *note);
};

struct listener {
    ev_io ready;
    ev_timer pause;
    void (*adopt)(struct listener *listener, int fd); /* The socket is non-blocking. */
    const void *context;
};

int service_main(const char *name);

/* Each sets itself up, still privileged. service_main() then confines it and runs the loop. */
void bus_service(struct service *service);
void broker_service(struct service *service);
void relay_service(struct service *service);

void service_listen(struct service *service, int fd, void (*adopt)(struct listener *, int),
                    const void *context);
void service_allow_path(const struct service *service, const char *path, uint64_t rights);
const struct service_app *service_find_app(const struct service *service, uid_t uid);

/* Whether a TCP client is a fenced app of another agent-init that shares our loopback. */
bool service_is_foreign_app(const struct service *service, int client);

/* Returns false if init is not keeping up. */
bool service_send_note(enum note_kind kind, size_t app, uint64_t ticket, const char *text);
