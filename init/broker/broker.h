/* The egress broker, on a loop and sockets that its caller provides. See docs/architecture.md. */
#pragma once

#include "init/broker/connection.h"

/* Notes for init go to `channel`. The broker borrows the configuration until it is given another,
 * which must list the same apps. It borrows `pools` too, one for each app; NULL turns direct
 * connections off. */
struct broker *broker_new(struct ev_loop *loop, const struct broker_config *config,
                          struct broker_counters *counters, struct address_pool *pools,
                          int channel);

/* Ends what the last configuration, which must still be valid, let through and this one does not.
 */
void broker_configure(struct broker *broker, const struct broker_config *config);
void broker_free(struct broker *broker); /* Open connections end with a reset. */

/* What the process can do. Until this is called, no app is limited in descriptors. */
void broker_set_limits(struct broker *broker, size_t descriptors, bool sees_owners);

/* Takes over a non-blocking socket. `app` indexes the configuration's, or is -1 if it is unknown.
 */
void broker_accept(struct broker *broker, int fd, int app, enum broker_port port);
void broker_accept_dns(struct broker *broker,
                       int fd); /* SOCK_SEQPACKET; the app's token comes first */
void broker_take_note(struct broker *broker, const struct note *note);
