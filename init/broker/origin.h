/* A connection to a server, in whichever version of HTTP that speaks. It sends the request of each
 * exchange that it is given and fills in the reply, and is kept a while for the next. */
#pragma once

#include <sys/queue.h>

#include "init/broker/dial.h"

struct origin;

/* Owns origins, busy or idle, for one app or one of its connections. Zero is an empty one. */
struct origin_pool {
    LIST_HEAD(, origin) origins;
};

/* Takes the dial's stream. An origin that multiplexes joins `shared`, and any other `own`. */
struct origin *origin_open(struct origin_pool *own, struct origin_pool *shared, struct dial *dial);
const struct route *origin_route(const struct origin *origin);
bool origin_multiplexes(const struct origin *origin);

/* One that can take an exchange now, or NULL. If it speaks HTTP/1, it has been idle for `idle_max`
 * seconds at most. */
struct origin *origin_find(const struct origin_pool *pool, const struct route *route,
                           double idle_max);

/* The exchange must last until origin_end(), which resets it if it is unfinished. */
void origin_begin(struct origin *origin, struct exchange *exchange);
void origin_end(struct origin *origin, struct exchange *exchange);

/* Call it after adding to the request or taking from the reply. */
void origin_wake(struct origin *origin);

void origin_pool_wake(struct origin_pool *pool);
void origin_explain(struct text *out, const struct origin *origin); /* only if its TLS broke */

/* None may be busy. Those under TLS, which are dear to open, pass to `heir` unless that is NULL. */
void origin_pool_clear(struct origin_pool *pool, struct origin_pool *heir);
