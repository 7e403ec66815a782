#include "init/broker/dns_server.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "init/broker/record.h"
#include "init/broker/resolver_files.h"
#include "policy/decide.h"

#define PENDING_MAX 64
#define LOOKUPS_MAX 2048 /* for one app, since the resolver has one limit for all */
#define LENGTH_SIZE 2

struct responder {
    struct dns_server *server;
    struct app *app;
    struct stream *stream;
};

/* A packet for which the app has no room is lost, as it would be over UDP. */
static void send_reply(const struct responder *to, const struct dns_query *query,
                       ares_dns_rcode_t code, const struct address *address)
{
    AUTO_TEXT struct text reply = { 0 };

    dns_write_reply(&reply, query, code, address);
    if (reply.length && to->server->has_packets) {
        send(to->stream->io.fd, reply.data, reply.length, MSG_NOSIGNAL);
    } else if (reply.length) {
        text_add(&to->stream->out, &(uint16_t){ htons((uint16_t)reply.length) }, LENGTH_SIZE);
        text_add(&to->stream->out, reply.data, reply.length);
    }
}

static void send_address(const struct responder *to, const struct dns_query *query)
{
    struct app *app = to->app;
    struct address address;

    if (!query->wants_ipv4) {
        send_reply(to, query, ARES_RCODE_NOERROR, NULL);
    } else if (address_pool_assign(app->pool, &app->broker->pool_range, query->host.name,
                                   &address)) {
        send_reply(to, query, ARES_RCODE_NOERROR, &address);
    } else {
        record_lookup_failed(app, &query->host,
                             "the app has used up its addresses for names; reach further hosts "
                             "through HTTPS_PROXY, or widen AGENT_INIT_ADDRESS_POOL");
        send_reply(to, query, ARES_RCODE_SERVFAIL, NULL);
    }
}

/* Returns false unless the name ends in one of the first `count` search domains. Then `stem` is
 * what the app may have asked for before its resolver added that. */
static bool find_stem(const struct host *host, size_t count, struct host *stem)
{
    AUTO_STRINGS struct strings domains = { 0 };

    resolver_search_domains(&domains);
    for (size_t i = 0; i < smaller(count, domains.count); i++) {
        AUTO_FREE char *suffix = xformat(".%s", domains.items[i]);

        if (ends_with(host->name, suffix))
            return !host_parse_name(stem, host->name, strlen(host->name) - strlen(suffix));
    }
    return false;
}

/* One lookup by an app asks for two types, under every search domain. The query to log is that for
 * IPv4 and for the name as it was given. If that itself ends in a search domain, it shows only when
 * the first one is added to it. */
static bool find_name_to_log(const struct dns_query *query, struct host *out)
{
    struct host stem;

    *out = query->host;
    return query->wants_ipv4 &&
           (!find_stem(&query->host, SIZE_MAX, &stem) ||
            (find_stem(&query->host, 1, out) && find_stem(out, SIZE_MAX, &stem)));
}

static void deny(const struct responder *to, const struct dns_query *query)
{
    struct host host;

    if (find_name_to_log(query, &host)) {
        struct verdict verdict = decide_name(to->app->policy, &host);

        if (verdict.effect == EFFECT_DENY)
            record_lookup_denied(to->app, &host, verdict.rule);
    }
    send_reply(to, query, ARES_RCODE_NXDOMAIN, NULL);
}

/* A wildcard can match a granted name with a search domain added, which is then no real host. */
static bool looks_like_search(const struct policy *policy, const struct host *host)
{
    struct host stem;

    return find_stem(host, SIZE_MAX, &stem) && strchr(stem.name, '.') &&
           decide_name(policy, &stem).effect != EFFECT_DENY;
}

/* A name is resolved first, so that a search goes on past one that does not exist. But the operator
 * has yet to approve some, and an upstream proxy or a mock of GitHub knows others better. Returns
 * the lookup to wait for, or NULL having replied. */
static struct lookup *respond(const struct responder *to, const struct dns_query *query)
{
    const struct policy *policy = to->app->policy;
    const struct host *host = &query->host;
    enum effect effect = query->fault ? EFFECT_DENY : decide_name(policy, host).effect;
    bool is_known_elsewhere = goes_upstream(to->app->broker, host) || host_is_github(policy, host);

    if (query->fault)
        send_reply(to, query, query->fault, NULL);
    else if (effect == EFFECT_DENY)
        deny(to, query);
    else if ((effect == EFFECT_ASK || is_known_elsewhere) && !looks_like_search(policy, host))
        send_address(to, query);
    else if (effect == EFFECT_ASK)
        send_reply(to, query, ARES_RCODE_NXDOMAIN, NULL);
    else if (to->app->lookup_count == LOOKUPS_MAX)
        send_reply(to, query, ARES_RCODE_SERVFAIL, NULL);
    else
        return lookup_start(to->stream->loop, host, &to->stream->io);
    return NULL;
}

static void finish(const struct responder *to, const struct dns_pending *pending)
{
    const struct lookup *lookup = pending->lookup;
    const struct dns_query *query = &pending->query;
    struct host stem;

    if (!lookup->failure) {
        send_address(to, query);
        return;
    }
    if (query->wants_ipv4 && !(lookup->is_unknown_name && find_stem(&query->host, SIZE_MAX, &stem)))
        record_lookup_failed(to->app, &query->host, lookup->failure);
    send_reply(to, query, lookup->is_unknown_name ? ARES_RCODE_NXDOMAIN : ARES_RCODE_SERVFAIL,
               NULL);
}

static void take_query(const struct responder *to, const uint8_t *bytes, size_t length)
{
    struct dns_server *server = to->server;
    struct dns_pending pending = { 0 };

    if (!dns_query_parse(&pending.query, bytes, length))
        return;
    pending.lookup = respond(to, &pending.query);
    if (!pending.lookup) {
        dns_query_free(&pending.query);
        return;
    }
    *APPEND(server->pending, server->pending_count) = pending;
    to->app->lookup_count++;
}

/* Returns whether there was a whole one. */
static bool take_message(const struct responder *to)
{
    struct text *in = &to->stream->in;
    const uint8_t *bytes = (const uint8_t *)in->data;
    size_t start = to->server->has_packets ? 0 : LENGTH_SIZE;

    if (in->length <= start)
        return false;
    size_t length = start ? (size_t)(bytes[0] << 8 | bytes[1]) : in->length;
    if (in->length < start + length)
        return false;
    take_query(to, bytes + start, length);
    text_drop(in, start + length);
    return true;
}

static void drop_pending(struct dns_server *server, struct app *app, size_t index)
{
    app->lookup_count--;
    lookup_free(server->pending[index].lookup);
    dns_query_free(&server->pending[index].query);
    server->pending_count--;
    server->pending[index] = server->pending[server->pending_count];
}

void dns_server_advance(struct dns_server *server, struct app *app, struct stream *stream)
{
    const struct responder to = { server, app, stream };

    do {
        for (size_t i = server->pending_count; i-- > 0;) {
            if (server->pending[i].lookup->done) {
                finish(&to, &server->pending[i]);
                drop_pending(server, app, i);
            }
        }
    } while (server->pending_count < PENDING_MAX && stream->out.length < BUFFERED_MAX &&
             take_message(&to));
}

bool dns_server_wants_input(const struct dns_server *server, size_t unparsed)
{
    return server->has_packets ? unparsed == 0 : unparsed < LENGTH_SIZE + UINT16_MAX;
}

void dns_server_free(struct dns_server *server, struct app *app)
{
    while (server->pending_count)
        drop_pending(server, app, 0);
    free(server->pending);
}
