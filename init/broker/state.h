/* What all of a broker's connections share.
 *
 * The configuration can be replaced between any two turns of the loop, so nothing keeps a pointer
 * into it: a connection reaches its policy through its `struct app`, which stays. */
#pragma once

#include <ev.h>
#include <sys/queue.h>

#include "init/broker/address_pool.h"
#include "init/broker/origin.h"
#include "init/broker/turns.h"
#include "init/ipc/broker_config.h"
#include "init/ipc/channel.h"
#include "init/os/lobby.h"
#include "policy/net/upstream.h"

struct app {
    struct broker *broker;
    size_t index;
    const struct policy *policy;
    struct broker_usage *usage;
    const struct strings *values, *stand_ins; /* one of each for each credential */
    size_t spooled;                           /* bytes of its bodies that wait to be signed */
    struct address_pool *pool;                /* NULL if there are no direct connections */
    struct origin_pool origins;
    struct budget budget;
    struct turns turns;
    ev_tstamp wait_logged_at, trimmed_at;
    size_t connection_count, lookup_count, stream_count;
    ev_tstamp resets_paid_at; /* Each HTTP/2 reset puts this further ahead. */
};

struct broker {
    struct ev_loop *loop;
    struct broker_counters *counters;
    struct app *apps;
    LIST_HEAD(, connection) connections;
    struct lobby dns_lobby;

    const struct broker_config *config;
    unsigned generation;
    struct upstream upstream;
    bool has_upstream;
    bool sees_owners; /* of the apps' sockets, through sock_diag */
    struct range pool_range;

    ev_io channel; /* to init; watched while a question has yet to be sent */
    TAILQ_HEAD(, question) questions;
    uint32_t questions_asked;
    struct strings traced, used; /* what has been reported once, and is not again */
};

static inline bool goes_upstream(const struct broker *broker, const struct host *host)
{
    return broker->has_upstream && !upstream_is_bypassed(broker->config->egress.bypass, host);
}
