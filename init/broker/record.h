/* What the broker says about its decisions: audit lines in Berth's form, and notes to init. */
#pragma once

#include "init/broker/broker.h"

/* A `reason` or `denial` may be NULL. */
void log_host(const struct session *session, const struct host *host, bool allowed, bool chained,
              const char *reason);
void log_blocked_address(const struct session *session, const char *address);
void log_dedicated_host(const struct session *session);
void log_request(const struct session *session, const char *denial);
void log_github_request(const struct session *session, const char *path, const char *needed,
                        bool allowed);
void log_github_connect_denied(const struct session *session);
void log_refusal(const struct caller *caller, const char *reason); /* of no known host */

void note_denied(const struct session *session, const char *capability);
void note_used(const struct session *session, const char *capability);
