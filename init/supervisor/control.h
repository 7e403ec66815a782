/* The operator's socket to init.
 *
 * It is abstract, so it needs no writable folder and no app can put another in its place. Root is
 * trusted by its uid. Where apps share init's uid, a client must show a token that it can read only
 * through /proc/PID/fd, which Landlock keeps from every confined process. */
#pragma once

#include "init/plan/plan.h"

#define CONTROL_TOKEN_SIZE 32

enum control_verb {
    CONTROL_STATUS,
    CONTROL_DESCRIBE,
    CONTROL_EXEC, /* with a memory file: the command's words, joined by spaces */
    CONTROL_PENDING,
    CONTROL_APPROVE,
    CONTROL_APPROVE_ALWAYS,
    CONTROL_REJECT,
    CONTROL_DENIED, /* the broker's refusals of one app after the one numbered `id` */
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

/* The name differs between containers that share a network. The caller frees it. */
char *control_socket_name(void);

void control_open(const struct plan *plan);
bool control_is_open(void);

/* Whether these bytes are a whole, well-formed request. */
bool control_request_valid(const struct control_request *request, size_t length);

/* status.c */
void status_write(struct json *json);
void status_note_denied(size_t app, const char *capability);
void status_list_denied(struct strings *out, size_t app, uint64_t after);
uint64_t status_denied_count(void);
