/* What all of a broker's connections share.
 *
 * The configuration can be replaced between any two turns of the loop, so nothing keeps a pointer
 * into it: a connection reaches its policy through its `struct app`, which stays. */
#pragma once

#include <ev.h>
#include <sys/queue.h>

#include "init/ipc/broker_config.h"
#include "init/ipc/channel.h"
#include "policy/net/upstream.h"

struct app {
    struct broker *broker;
    size_t index;
    const struct policy *policy;
    const struct strings *values, *stand_ins; /* one of each for each credential */
    size_t connection_count;
};

struct broker {
    struct ev_loop *loop;
    struct broker_counters *counters;
    struct app *apps;
    LIST_HEAD(, connection) connections;

    const struct broker_config *config;
    struct upstream upstream;
    bool has_upstream;

    ev_io channel; /* to init; watched while a question has yet to be sent */
    TAILQ_HEAD(, question) questions;
    uint32_t questions_asked;
    struct strings traced, used; /* what has been reported once, and is not again */
};
