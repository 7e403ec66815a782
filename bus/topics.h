/* Who subscribes to what. Topics match exactly. The table owns its topics and subscriptions, and
 * only points at connections. Nothing here fails. */
#pragma once

#include <sys/queue.h>

#include "bus/frame.h"

struct connection;

struct subscription {
    LIST_ENTRY(subscription) of_topic;
    LIST_ENTRY(subscription) of_connection;
    struct topic *topic;
    struct connection *connection;
};

LIST_HEAD(subscriptions, subscription);

struct topic {
    struct topic *next;
    struct subscriptions subscriptions;
    uint64_t hash;
    size_t length;
    uint8_t name[];
};

/* Zero is a valid empty table. */
struct topics {
    struct topic **buckets;
    size_t bucket_count;
    size_t count;
};

struct topic *topics_find(const struct topics *topics, struct slice name);
struct subscription *topics_find_subscription(const struct topics *topics, struct slice name,
                                              const struct connection *connection);

/* `own` is the connection's list. A topic lives as long as it has a subscription. */
void topics_subscribe(struct topics *topics, struct slice name, struct connection *connection,
                      struct subscriptions *own);
void topics_unsubscribe(struct topics *topics, struct subscription *subscription);
