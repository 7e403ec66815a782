/* The operator's socket to init.
 *
 * It is abstract, so it needs no writable folder and no app can put another in its place. Root is
 * trusted by its uid. Where apps share init's uid, a client must show a token that it can read only
 * through /proc/PID/fd, which Landlock keeps from every confined process. */
#pragma once

#include "init/ipc/channel.h"
#include "policy/policy.h"

#define CONTROL_TOKEN_SIZE 32

enum control_verb {
    CONTROL_STATUS,
    CONTROL_DESCRIBE,
    /* With a memory file of NUL-ended strings: the command's words, joined by spaces; its --cwd, or
     * nothing; and the name of each --env. */
    CONTROL_EXEC,
    CONTROL_PENDING,
    CONTROL_APPROVE,
    CONTROL_APPROVE_ALWAYS,
    CONTROL_REJECT,
    CONTROL_DENIED, /* the broker's refusals of one app after the one numbered `id` */
    CONTROL_KILLED, /* what the watchdog has killed of the --exec whose pid is `id` */
    CONTROL_GRANT, /* with a memory file: the capability; for `id` milliseconds, unless that is 0 */
    CONTROL_REVOKE, /* with the same file */
    CONTROL_RELOAD,
    CONTROL_WATCH,       /* After the reply come watch_events, until either side hangs up. */
    CONTROL_EXEC_EXITED, /* with the exit code as `id` */
    CONTROL_METRICS,     /* The reply is one string. */
    CONTROL_POLICY,      /* The reply is a remote_state. */
    CONTROL_VERB_COUNT,
};

struct control_greeting {
    int32_t token_fd; /* in init; -1 if no token is needed or offered */
};

struct control_request {
    uint8_t token[CONTROL_TOKEN_SIZE];
    uint64_t id;
    uint32_t verb;
    char app[APP_NAME_MAX + 4]; /* empty for the first */
};

/* With a memory file: JSON, or else the reason for a refusal. */
struct control_reply {
    int32_t ok;
};

enum watch_kind {
    WATCH_ALLOWED,
    WATCH_DENIED,
    WATCH_ASKED,
    WATCH_ANSWERED,
    WATCH_CHANGED, /* a grant or a credential */
    WATCH_KIND_COUNT,
};

struct watch_event {
    uint32_t kind;
    uint32_t missed; /* how many before this one were left out */
    uint64_t id;     /* of a question, or 0 */
    char app[APP_NAME_MAX + 4];
    char text[NOTE_TEXT_MAX];
};

/* The name differs between containers that share a network, and --serve-egress has one of its own.
 * The caller frees it. */
char *control_socket_name(bool serves_egress);

/* Whether --serve-egress, which runs no app, takes this verb. */
bool control_verb_needs_no_app(enum control_verb verb);

/* Whether these bytes are a whole, well-formed request. */
bool control_request_valid(const struct control_request *request, size_t length);
