#include "init/broker/origin.h"

#include <stdlib.h>

#include "init/broker/http1_client.h"
#include "init/broker/http2_client.h"

#define IDLE_PATIENCE 60.0
#define IDLE_MAX      64 /* in a pool */

struct origin {
    LIST_ENTRY(origin) link;
    struct origin_pool *pool;
    struct route route;
    struct stream stream;
    size_t exchange_count;
    ev_timer idle;
    struct http1_client http1;
    struct http2_client http2;
};

const struct route *origin_route(const struct origin *origin)
{
    return &origin->route;
}

bool origin_multiplexes(const struct origin *origin)
{
    return origin->http2.http2.session != NULL;
}

static void origin_free(struct origin *origin)
{
    LIST_REMOVE(origin, link);
    ev_timer_stop(origin->stream.loop, &origin->idle);
    http2_free(&origin->http2.http2);
    stream_close(&origin->stream);
    free(origin);
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct origin *origin = watcher->data;
    struct stream *stream = &origin->stream;
    bool is_open;

    (void)loop;
    if (events & EV_READ)
        stream_fill(stream);
    if (origin->exchange_count == 0)
        stream_trim(stream);
    if (origin_multiplexes(origin)) {
        is_open = http2_client_advance(&origin->http2);
        stream_watch(stream, is_open);
    } else {
        is_open = http1_client_advance(&origin->http1);
    }
    if (!is_open && origin->exchange_count == 0)
        origin_free(origin);
}

static void on_idle(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    origin_free(watcher->data);
}

static void join(struct origin_pool *pool, struct origin *origin)
{
    origin->pool = pool;
    LIST_INSERT_HEAD(&pool->origins, origin, link);
}

struct origin *origin_open(struct origin_pool *own, struct origin_pool *shared, struct dial *dial)
{
    struct origin *origin = xalloc(sizeof(*origin));
    struct stream *stream = &origin->stream;

    origin->route = dial->route;
    origin->http1.stream = stream;
    ev_timer_init(&origin->idle, on_idle, 0, IDLE_PATIENCE);
    origin->idle.data = origin;
    stream_init(stream, dial->stream.loop, on_ready, origin);
    stream_move(stream, &dial->stream);
    if (stream->tls && tls_chose_h2(stream->tls))
        http2_client_init(&origin->http2, stream);
    join(origin_multiplexes(origin) ? shared : own, origin);
    return origin;
}

static bool can_take(struct origin *origin, const struct route *route, double idle_max)
{
    if (!host_equal(&origin->route.tls_name, &route->tls_name) ||
        origin->route.secure != route->secure || origin->route.generation != route->generation)
        return false;
    if (origin_multiplexes(origin))
        return route->offers_h2 && http2_client_has_room(&origin->http2);
    return origin->exchange_count == 0 &&
           IDLE_PATIENCE - ev_timer_remaining(origin->stream.loop, &origin->idle) <= idle_max;
}

struct origin *origin_find(const struct origin_pool *pool, const struct route *route,
                           double idle_max)
{
    struct origin *origin = LIST_FIRST(&pool->origins);

    while (origin && !can_take(origin, route, idle_max))
        origin = LIST_NEXT(origin, link);
    return origin;
}

void origin_begin(struct origin *origin, struct exchange *exchange)
{
    const struct route *route = &origin->route;
    AUTO_TEXT struct text authority = { 0 };

    host_format(&authority, &route->tls_name, route->secure ? 443 : 80);
    if (origin_multiplexes(origin))
        http2_client_begin(&origin->http2, exchange, authority.data);
    else
        http1_client_begin(&origin->http1, exchange, authority.data,
                           route->is_chained && !route->tunnels);
    origin->exchange_count++;
    ev_timer_stop(origin->stream.loop, &origin->idle);
    origin_wake(origin);
}

void origin_wake(struct origin *origin)
{
    stream_wake(&origin->stream);
}

void origin_pool_wake(struct origin_pool *pool)
{
    for (struct origin *origin = LIST_FIRST(&pool->origins); origin;
         origin = LIST_NEXT(origin, link))
        origin_wake(origin);
}

void origin_explain(struct text *out, const struct origin *origin)
{
    if (origin->stream.tls && origin->stream.ending == ENDING_BROKEN)
        tls_explain(out, origin->stream.tls);
}

/* The newest are first in the list. */
static void limit_idle(struct origin_pool *pool)
{
    size_t count = 0;

    for (struct origin *origin = LIST_FIRST(&pool->origins), *next; origin; origin = next) {
        next = LIST_NEXT(origin, link);
        count += origin->exchange_count == 0;
        if (origin->exchange_count == 0 && count > IDLE_MAX)
            origin_free(origin);
    }
}

void origin_end(struct origin *origin, struct exchange *exchange)
{
    origin->exchange_count--;
    if (origin_multiplexes(origin)) {
        http2_client_end(&origin->http2, exchange);
    } else if (!http1_client_end(&origin->http1)) {
        origin_free(origin);
        return;
    }
    origin_wake(origin);
    if (origin->exchange_count == 0) {
        ev_timer_again(origin->stream.loop, &origin->idle);
        limit_idle(origin->pool);
    }
}

void origin_pool_clear(struct origin_pool *pool, struct origin_pool *heir)
{
    for (struct origin *origin = LIST_FIRST(&pool->origins), *next; origin; origin = next) {
        next = LIST_NEXT(origin, link);
        if (heir && origin->route.secure) {
            LIST_REMOVE(origin, link);
            join(heir, origin);
            limit_idle(heir);
        } else {
            origin_free(origin);
        }
    }
}
