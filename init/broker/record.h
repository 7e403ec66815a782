/* What the broker says about its decisions: audit lines in Berth's form, and notes to init. */
#pragma once

#include "init/broker/message.h"
#include "init/broker/state.h"
#include "policy/egress.h"

/* A `denial`, a `fix` and the `reason` of record_host_denied() may be NULL. */
void record_host_allowed(const struct app *app, const struct host *host, bool is_chained);
void record_host_denied(const struct app *app, const struct host *host, const char *reason);
void record_host_missing(const struct app *app, const struct host *host, const char *capability);
void record_unresolved_host(const struct app *app, const struct host *host, const char *failure);
void record_blocked_address(const struct app *app, const struct host *host, const char *address,
                            const char *fix);
void record_dedicated_host(const struct app *app, const struct host *host);
void record_request(const struct app *app, const struct host *host, const struct head *head,
                    const char *denial);
/* For the audit log's file alone. `began` is a time of the loop, and a status of 0 is no reply. */
void record_request_ended(const struct app *app, const struct host *host,
                          const struct exchange *exchange, ev_tstamp began);
/* `host` is NULL for a connection that was no tunnel, whose requests each name their own. */
void record_closed(const struct app *app, const struct host *host, uint64_t sent, uint64_t received,
                   ev_tstamp began);

void record_unusable_credential(const struct app *app, const struct host *host, const char *field,
                                const char *reason);
void record_github_request(const struct app *app, const struct egress_query *query,
                           const struct egress_verdict *verdict);
void record_github_connect_denied(const struct app *app, const struct host *host);

/* Of a name that the app looked up. `rule` is NULL if the name is not granted. */
void record_lookup_denied(const struct app *app, const struct host *host, const struct rule *rule);
void record_lookup_failed(const struct app *app, const struct host *host, const char *failure);

#define OUT_OF_DESCRIPTORS                                                                         \
    "this app has used its share of the broker's descriptors; close some connections, or raise "   \
    "ulimit -n"

/* That new work waits for memory. It says so now and then, however often it is called. */
void record_wait(struct app *app);

/* Of a connection that names no host. `app` may be NULL. */
void record_refusal(struct broker *broker, const struct app *app, const char *reason);

/* For --trace-denials: the tracer sees only a connection to us, and many clients drop our words. */
void record_trace(const struct app *app, const struct host *host, const char *reason);

/* For --json and --learn. */
void record_missing(const struct app *app, const char *capability);
void record_used(const struct app *app, const char *capability);

/* Returns false if init is not keeping up. */
bool record_note(const struct app *app, enum note_kind kind, uint64_t ticket, const char *text);
