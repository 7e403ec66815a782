/* Which host a direct connection means by an address. Rules and credentials bind names, so an
 * address goes by its name unless it is itself granted. */
#pragma once

#include "init/broker/state.h"

/* Replaces the address with the likeliest name, if it has any. Returns false if /etc/hosts gives it
 * several that the policy treats differently, so that only the client can tell. */
bool name_address(const struct app *app, struct host *host);

/* Then replaces `host` with whichever of those names the client's TLS hello or Host field gives, if
 * any. Returns false if more bytes would help. */
bool name_by_first_bytes(const struct address *address, const struct text *bytes,
                         struct host *host);
