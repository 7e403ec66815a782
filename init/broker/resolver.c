#include "init/broker/resolver.h"

#include <ares.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "init/os/tunnel.h"

#define CACHE_SIZE       128
#define TTL_MAX          3600
#define HOSTS_FILE_TTL   1
#define QUERY_TIMEOUT_MS 1500
#define QUERY_TRIES      2

struct cached {
    char name[HOST_NAME_LENGTH_MAX + 1];
    ev_tstamp expires;
    struct answers answers;
};

static struct {
    struct ev_loop *loop;
    ares_channel channel;
    ev_io sockets[ARES_GETSOCK_MAXNUM];
    ev_timer timeout;
    struct cached *cache;
    size_t cache_count;
} resolver;

static void schedule(void)
{
    struct timeval space, *wait = ares_timeout(resolver.channel, NULL, &space);

    resolver.timeout.repeat = wait ? (double)wait->tv_sec + (double)wait->tv_usec / 1e6 + 1e-3 : 0;
    ev_timer_again(resolver.loop, &resolver.timeout);
}

static void on_socket(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop;
    ares_process_fd(resolver.channel, events & EV_READ ? watcher->fd : ARES_SOCKET_BAD,
                    events & EV_WRITE ? watcher->fd : ARES_SOCKET_BAD);
    schedule();
}

static void on_timeout(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)watcher, (void)events;
    ares_process_fd(resolver.channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    schedule();
}

static void on_socket_state(void *unused, ares_socket_t fd, int readable, int writable)
{
    ev_io *slot = NULL;

    (void)unused;
    for (ev_io *io = resolver.sockets; io < resolver.sockets + COUNT_OF(resolver.sockets); io++)
        if (ev_is_active(io) ? io->fd == fd : !slot)
            slot = io;
    if (slot && !ev_is_active(slot))
        ev_io_init(slot, on_socket, fd, 0);
    if (slot)
        watch_for(resolver.loop, slot, (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
}

/* With no search domains, the name that was judged is the only one asked for. */
static bool open_channel(struct ev_loop *loop)
{
    struct ares_options options = {
        .timeout = QUERY_TIMEOUT_MS,
        .tries = QUERY_TRIES,
        .lookups = "fb",
        .sock_state_cb = on_socket_state,
    };

    /* Short of descriptors, c-ares would settle for its default server for good. */
    int configuration = open("/etc/resolv.conf", O_RDONLY | O_CLOEXEC);
    if (configuration < 0 && (errno == EMFILE || errno == ENFILE))
        return false;
    close_fd(&configuration);
    resolver.loop = loop;
    ev_init(&resolver.timeout, on_timeout);
    return ares_init_options(&resolver.channel, &options,
                             ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS |
                                 ARES_OPT_DOMAINS | ARES_OPT_SOCK_STATE_CB) == ARES_SUCCESS;
}

static void remember(const struct lookup *lookup, int ttl)
{
    struct cached *slot = NULL;

    for (struct cached *entry = resolver.cache; entry < resolver.cache + resolver.cache_count;
         entry++) {
        if (streq(entry->name, lookup->name))
            entry->expires = 0;
        if (!slot || entry->expires < slot->expires)
            slot = entry;
    }
    if (!slot || (slot->expires > ev_now(resolver.loop) && resolver.cache_count < CACHE_SIZE))
        slot = APPEND(resolver.cache, resolver.cache_count);
    memcpy(slot->name, lookup->name, sizeof(slot->name));
    slot->expires = ev_now(resolver.loop) + ttl;
    slot->answers = lookup->answers;
}

/* Each family gets half of the room, and IPv4 goes first: most containers have no IPv6 route. */
static int collect(struct answers *out, const struct ares_addrinfo *result)
{
    static const int families[] = { AF_INET, AF_INET6 };
    int ttl = TTL_MAX;
    uint16_t port;

    for (const struct ares_addrinfo_cname *alias = result->cnames; alias; alias = alias->next)
        ttl = alias->ttl < ttl ? alias->ttl : ttl;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (const struct ares_addrinfo_node *node = result->nodes; node; node = node->ai_next) {
            if (node->ai_family == families[i] && out->count < ANSWERS_MAX / 2 * (i + 1)) {
                out->count +=
                    address_from_socket(node->ai_addr, &out->addresses[out->count], &port);
                ttl = node->ai_ttl < ttl ? node->ai_ttl : ttl;
            }
        }
    }
    return ttl;
}

static void on_answer(void *context, int status, int timeouts, struct ares_addrinfo *result)
{
    struct lookup *lookup = context;
    int ttl = status == ARES_SUCCESS ? collect(&lookup->answers, result) : 0;

    (void)timeouts;
    if (!lookup->is_awaited) /* Only /etc/hosts answers at once. */
        ttl = HOSTS_FILE_TTL;
    if (ttl > 0 && lookup->answers.count)
        remember(lookup, ttl);
    if (result)
        ares_freeaddrinfo(result);
    lookup->done = true;
    if (!lookup->wake)
        free(lookup);
    else if (lookup->is_awaited)
        ev_feed_event(resolver.loop, lookup->wake, EV_CUSTOM);
}

struct lookup *lookup_start(struct ev_loop *loop, const struct host *host, ev_io *wake)
{
    struct ares_addrinfo_hints hints = { .ai_flags = ARES_AI_NOSORT, .ai_socktype = SOCK_STREAM };
    struct lookup *lookup = xalloc(sizeof(*lookup));

    lookup->wake = wake;
    lookup->done = true;
    if (host->is_address) {
        lookup->answers.addresses[lookup->answers.count++] = host->address;
        return lookup;
    }
    for (const struct cached *entry = resolver.cache; entry < resolver.cache + resolver.cache_count;
         entry++) {
        if (entry->expires > ev_now(loop) && streq(entry->name, host->name)) {
            lookup->answers = entry->answers;
            return lookup;
        }
    }
    if (!resolver.channel && !open_channel(loop))
        return lookup;
    lookup->done = false;
    memcpy(lookup->name, host->name, sizeof(lookup->name));
    ares_getaddrinfo(resolver.channel, host->name, NULL, &hints, on_answer, lookup);
    lookup->is_awaited = true;
    schedule();
    return lookup;
}

void lookup_free(struct lookup *lookup)
{
    if (lookup && !lookup->done)
        lookup->wake = NULL;
    else
        free(lookup);
}
