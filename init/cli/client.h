/* The operator's end of the control socket. */
#pragma once

#include "init/confine/boundary.h"
#include "init/ipc/control.h"

struct query {
    enum control_verb verb;
    const char *app; /* NULL for the first */
    uint64_t id;
    const char *command; /* or the capability; NULL if the verb takes no file */
    size_t length;       /* of that, if it has NULs within */
    bool may_be_refused; /* Then a refusal is a warning, and the answer is NULL. */
    int *session;        /* gets the socket, for CONTROL_WATCH */
};

/* These return init's answer for the caller to free, and refuse if init does. Where no init will
 * talk to us, client_try() returns NULL and client_ask() refuses. */
struct node *client_try(const struct query *query);
struct node *client_ask(const struct query *query);
bool client_found_init(void); /* whether one was listening at the last try */

/* From the answer to CONTROL_DESCRIBE or CONTROL_EXEC. */
void client_read_boundary(struct boundary *out, const struct node *answer);

/* For news that needs no answer, and that an init which is ending may miss. */
void client_tell(const struct query *query);
