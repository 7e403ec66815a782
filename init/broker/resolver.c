#include "init/broker/resolver.h"

#include <ares.h>
#include <errno.h>
#include <stdlib.h>

#define FILES_PERIOD 1.0 /* how long a cached answer is given with no look at the files */

#define CACHE_SIZE  128
#define TTL_MAX     3600
#define QUERIES_MAX 8192 /* Each takes two of DNS's 65,536 identifiers. */

/* Once c-ares knows a server to be quick it waits only 250 ms, and twice as long each time. So it
 * takes this many tries to fill LOOKUP_PATIENCE. */
#define FIRST_TIMEOUT_MS   1000
#define LONGEST_TIMEOUT_MS 2000
#define TRIES              6

struct cached {
    char *name;
    ev_tstamp expires;
    struct answers answers;
};

/* It lives until c-ares answers, even if nobody waits by then. */
struct query {
    char name[HOST_NAME_LENGTH_MAX + 1];
    ev_timer deadline; /* Once this has passed, it takes no more lookups. */
    LIST_HEAD(, lookup) lookups;
    LIST_ENTRY(query) link;
};

struct server_socket {
    ev_io io;
    LIST_ENTRY(server_socket) link;
};

static struct {
    struct ev_loop *loop;
    ares_channel_t *channel;
    int files_version; /* what the channel was made from */
    ev_tstamp files_checked;
    LIST_HEAD(, server_socket) sockets;
    ev_timer timeout;
    LIST_HEAD(, query) queries;
    size_t query_count;
    bool is_sending;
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
    struct server_socket *socket = LIST_FIRST(&resolver.sockets);

    (void)unused;
    while (socket && socket->io.fd != fd)
        socket = LIST_NEXT(socket, link);
    if (socket) {
        ev_io_stop(resolver.loop, &socket->io);
        LIST_REMOVE(socket, link);
        free(socket);
    }
    if (!readable && !writable)
        return;
    socket = xalloc(sizeof(*socket));
    LIST_INSERT_HEAD(&resolver.sockets, socket, link);
    ev_io_init(&socket->io, on_socket, fd, (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
    ev_io_start(resolver.loop, &socket->io);
}

static const struct answers *recall(const char *name)
{
    for (size_t i = 0; i < resolver.cache_count; i++)
        if (resolver.cache[i].expires > ev_now(resolver.loop) &&
            streq(resolver.cache[i].name, name))
            return &resolver.cache[i].answers;
    return NULL;
}

static void remember(const char *name, const struct answers *answers, int ttl)
{
    struct cached *slot = NULL;

    for (size_t i = 0; i < resolver.cache_count; i++) {
        struct cached *entry = &resolver.cache[i];

        if (streq(entry->name, name))
            entry->expires = 0;
        if (!slot || entry->expires < slot->expires)
            slot = entry;
    }
    if (!slot || (slot->expires > ev_now(resolver.loop) && resolver.cache_count < CACHE_SIZE))
        slot = APPEND(resolver.cache, resolver.cache_count);
    free(slot->name);
    *slot = (struct cached){ xstrdup(name), ev_now(resolver.loop) + ttl, *answers };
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

static const char *describe_failure(int status)
{
    switch (status) {
    case ARES_ENOTFOUND:
        return "there is no such name";
    case ARES_ENODATA:
        return "the name has no address";
    case ARES_ETIMEOUT:
        return "no name server answered in time";
    case ARES_ECONNREFUSED:
        return "no name server in " RESOLV_CONF " can be reached";
    case ARES_ESERVFAIL:
        return "the name server reports a failure (SERVFAIL)";
    case ARES_EREFUSED:
        return "the name server refuses to answer (REFUSED)";
    default:
        return ares_strerror(status);
    }
}

static void finish(struct query *query, int status, const struct answers *answers)
{
    struct lookup *lookup;

    ev_timer_stop(resolver.loop, &query->deadline);
    while ((lookup = LIST_FIRST(&query->lookups))) {
        LIST_REMOVE(lookup, link);
        lookup->done = true;
        lookup->answers = *answers;
        lookup->failure = status == ARES_SUCCESS ? NULL : describe_failure(status);
        lookup->is_unknown_name = status == ARES_ENOTFOUND || status == ARES_ENODATA;
        if (lookup->wake)
            ev_feed_event(resolver.loop, lookup->wake, EV_CUSTOM);
    }
}

static void on_deadline(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    finish(watcher->data, ARES_ETIMEOUT, &(struct answers){ 0 });
}

static void free_query(struct query *query)
{
    ev_timer_stop(resolver.loop, &query->deadline);
    LIST_REMOVE(query, link);
    resolver.query_count--;
    free(query);
}

static void on_answer(void *context, int status, int timeouts, struct ares_addrinfo *result)
{
    struct query *query = context;
    struct answers answers = { 0 };
    int ttl = status == ARES_SUCCESS ? collect(&answers, result) : 0;

    (void)timeouts;
    ares_freeaddrinfo(result);
    if (status == ARES_EDESTRUCTION) /* replace_channel() sees to it. */
        return;
    if (resolver
            .is_sending) /* Only the hosts file answers at once, and a change to it is noticed. */
        ttl = TTL_MAX;
    if (ttl > 0 && answers.count)
        remember(query->name, &answers, ttl);
    finish(query, status == ARES_SUCCESS && !answers.count ? ARES_ENODATA : status, &answers);
    free_query(query);
}

/* This may free the query. */
static void send_query(struct query *query)
{
    struct ares_addrinfo_hints hints = { .ai_flags = ARES_AI_NOSORT, .ai_socktype = SOCK_STREAM };

    resolver.is_sending = true;
    ares_getaddrinfo(resolver.channel, query->name, NULL, &hints, on_answer, query);
    resolver.is_sending = false;
    schedule();
}

/* With no search, the name that was judged is the only one asked for. c-ares's own cache is off,
 * since it has no limit on size. */
static bool replace_channel(void)
{
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
        .timeout = FIRST_TIMEOUT_MS,
        .maxtimeout = LONGEST_TIMEOUT_MS,
        .tries = TRIES,
        .lookups = "fb",
        .sock_state_cb = on_socket_state,
    };
    int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_MAXTIMEOUTMS | ARES_OPT_TRIES |
                ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB | ARES_OPT_QUERY_CACHE;
    ares_channel_t *channel;

    if (ares_init_options(&channel, &options, given) != ARES_SUCCESS)
        return false;
    ares_destroy(resolver.channel);
    resolver.channel = channel;
    for (size_t i = 0; i < resolver.cache_count; i++)
        resolver.cache[i].expires = 0;
    for (struct query *query = LIST_FIRST(&resolver.queries), *next; query; query = next) {
        next = LIST_NEXT(query, link);
        if (LIST_EMPTY(&query->lookups))
            free_query(query);
        else
            send_query(query);
    }
    return true;
}

/* Short of descriptors this changes nothing, for c-ares would settle for its default server. */
static int follow_files(void)
{
    int version = resolver_files_version();

    if (version < 0)
        return version;
    if (version != resolver.files_version && !replace_channel())
        return -ENOMEM;
    resolver.files_version = version;
    resolver.files_checked = ev_now(resolver.loop);
    return 0;
}

static struct query *find_query(const char *name)
{
    for (struct query *query = LIST_FIRST(&resolver.queries); query; query = LIST_NEXT(query, link))
        if (ev_is_active(&query->deadline) && streq(query->name, name))
            return query;
    return NULL;
}

/* The queries that one app has abandoned must not keep another's out. c-ares cannot cancel just
 * those, but a new channel goes on without them. */
static bool make_room(void)
{
    size_t abandoned = 0;

    for (struct query *query = LIST_FIRST(&resolver.queries); query; query = LIST_NEXT(query, link))
        abandoned += LIST_EMPTY(&query->lookups);
    return abandoned >= QUERIES_MAX / 4 && replace_channel();
}

static void start_query(const char *name, struct lookup *lookup)
{
    struct query *query = xalloc(sizeof(*query));

    memcpy(query->name, name, strlen(name) + 1);
    LIST_INSERT_HEAD(&query->lookups, lookup, link);
    LIST_INSERT_HEAD(&resolver.queries, query, link);
    resolver.query_count++;
    ev_timer_init(&query->deadline, on_deadline, LOOKUP_PATIENCE, 0);
    query->deadline.data = query;
    ev_timer_start(resolver.loop, &query->deadline);
    send_query(query);
}

static void look_up(struct lookup *lookup, const char *name)
{
    bool is_fresh = recall(name) && ev_now(resolver.loop) - resolver.files_checked < FILES_PERIOD;
    int r = is_fresh ? 0 : follow_files();
    const struct answers *known = recall(name);
    struct query *query = known ? NULL : find_query(name);

    if (known)
        lookup->answers = *known;
    else if (query)
        LIST_INSERT_HEAD(&query->lookups, lookup, link);
    else if (r < 0)
        lookup->failure = strerror(-r);
    else if (resolver.query_count == QUERIES_MAX && !make_room())
        lookup->failure = "too many lookups are under way";
    else
        start_query(name, lookup);
    lookup->done |= known || lookup->failure;
}

struct lookup *lookup_start(struct ev_loop *loop, const struct host *host, ev_io *wake)
{
    struct lookup *lookup = xalloc(sizeof(*lookup));

    if (host->is_address) {
        lookup->answers.addresses[lookup->answers.count++] = host->address;
        lookup->done = true;
        return lookup;
    }
    if (!resolver.loop)
        ev_init(&resolver.timeout, on_timeout);
    resolver.loop = loop;
    look_up(lookup, host->name);
    lookup->wake = wake;
    return lookup;
}

void lookup_free(struct lookup *lookup)
{
    if (lookup && !lookup->done)
        LIST_REMOVE(lookup, link);
    free(lookup);
}
