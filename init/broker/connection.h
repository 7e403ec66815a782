/* A connection from an app, from its first byte to its end. Its phases are one table. */
#pragma once

#include "init/broker/front_end.h"

#define CONNECTIONS_MAX 2048 /* for each app; its caller keeps to this */

/* Takes over the socket, which is non-blocking. The connection frees itself when it ends. */
void connection_start(struct app *app, int fd, enum broker_port port);

/* Ends every connection of this broker, with a reset. */
void connections_abort(struct broker *broker);

/* As the process ends: logs the tunnels and requests that its exit will end. */
void connections_record_open(const struct broker *broker);

/* After a new configuration: ends the app's connections that only the policy `before` let through,
 * and has the requests of the others reconsidered. */
void connections_reconsider(struct app *app, const struct policy *before);
