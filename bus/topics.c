#include "bus/topics.h"

#include <string.h>

#include "bus/memory.h"

/* FNV-1a. Collisions can be forced, but the subscription quota bounds any chain. */
static uint64_t hash_name(struct slice name)
{
    uint64_t hash = 0xcbf29ce484222325;

    for (size_t i = 0; i < name.length; i++)
        hash = (hash ^ name.data[i]) * 0x100000001b3;
    return hash ^ hash >> 32;
}

static struct topic **bucket(const struct topics *topics, uint64_t hash)
{
    return &topics->buckets[hash & (topics->bucket_count - 1)];
}

static void link_topic(struct topics *topics, struct topic *topic)
{
    topic->next = *bucket(topics, topic->hash);
    *bucket(topics, topic->hash) = topic;
}

static void grow(struct topics *topics)
{
    struct topics old = *topics;

    topics->bucket_count = old.bucket_count ? old.bucket_count * 2 : 16;
    topics->buckets = bus_checked(calloc(topics->bucket_count, sizeof(struct topic *)));
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct topic *topic = old.buckets[i], *next; topic; topic = next) {
            next = topic->next;
            link_topic(topics, topic);
        }
    }
    free(old.buckets);
}

struct topic *topics_find(const struct topics *topics, struct slice name)
{
    if (topics->count == 0)
        return NULL;
    uint64_t hash = hash_name(name);
    for (struct topic *topic = *bucket(topics, hash); topic; topic = topic->next)
        if (topic->hash == hash && topic->length == name.length &&
            memcmp(topic->name, name.data, name.length) == 0)
            return topic;
    return NULL;
}

struct subscription *topics_find_subscription(const struct topics *topics, struct slice name,
                                              const struct connection *connection)
{
    const struct topic *topic = topics_find(topics, name);
    struct subscription *subscription = topic ? LIST_FIRST(&topic->subscriptions) : NULL;

    while (subscription && subscription->connection != connection)
        subscription = LIST_NEXT(subscription, of_topic);
    return subscription;
}

void topics_subscribe(struct topics *topics, struct slice name, struct connection *connection,
                      struct subscriptions *own)
{
    struct subscription *subscription = bus_checked(malloc(sizeof(*subscription)));
    struct topic *topic = topics_find(topics, name);

    if (!topic) {
        topic = bus_checked(malloc(sizeof(*topic) + name.length));
        *topic = (struct topic){ .hash = hash_name(name), .length = name.length };
        memcpy(topic->name, name.data, name.length);
        topics->count++;
        if (topics->count > topics->bucket_count)
            grow(topics);
        link_topic(topics, topic);
    }
    subscription->topic = topic;
    subscription->connection = connection;
    LIST_INSERT_HEAD(&topic->subscriptions, subscription, of_topic);
    LIST_INSERT_HEAD(own, subscription, of_connection);
}

void topics_unsubscribe(struct topics *topics, struct subscription *subscription)
{
    struct topic *topic = subscription->topic;

    LIST_REMOVE(subscription, of_topic);
    LIST_REMOVE(subscription, of_connection);
    free(subscription);
    if (!LIST_EMPTY(&topic->subscriptions))
        return;
    struct topic **link = bucket(topics, topic->hash);
    while (*link != topic)
        link = &(*link)->next;
    *link = topic->next;
    topics->count--;
    free(topic);
}
