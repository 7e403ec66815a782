/* A connection to a server. It sends an exchange's request and fills in its reply. */
#pragma once

#include <sys/queue.h>

#include "init/broker/dial.h"

struct origin;

/* Owns origins, busy or idle. Zero is an empty one. */
LIST_HEAD(origin_pool, origin);

/* Each starts the exchange, which must last until origin_release(). */
struct origin *origin_open(struct origin_pool *pool, struct dial *dial, struct exchange *exchange);
void origin_reuse(struct origin *origin, struct exchange *exchange);

struct origin *origin_find(const struct origin_pool *pool, const struct route *route); /* or NULL */

/* Call it after adding to the request or taking from the reply. */
void origin_wake(struct origin *origin);

/* Returns it to the pool if it can serve again. An unfinished exchange ends with a reset. */
void origin_release(struct origin *origin);
void origin_pool_clear(struct origin_pool *pool); /* None may be busy. */
