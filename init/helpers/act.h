/* What a traced system call tried to do. */
#pragma once

#include "init/confine/boundary.h"

enum act_kind {
    ACT_NONE,
    ACT_READ,
    ACT_WRITE,
    ACT_CHANGE_ENTRY, /* makes, removes or renames a name in a folder */
    ACT_CHANGE_MODE,  /* or owner, or times */
    ACT_EXEC,
    ACT_FORK,
    ACT_SOCKET,
    ACT_CONNECT,
    ACT_SEND,
    ACT_BIND,
    ACT_LISTEN,
    ACT_FORBIDDEN, /* a call that no app may make */
    ACT_DEBUG,     /* These two have a capability each. */
    ACT_IPC,
};

struct call {
    pid_t thread;
    uint64_t number, arguments[6];
    int error; /* 0 if it succeeded */
};

struct act {
    enum act_kind kind;
    pid_t thread;
    int error;
    char *path, *other_path; /* absolute; NULL if there is none, or it cannot be read */
    bool creates;
    const char *name; /* of a call of the last three kinds */

    int fd, family;
    bool is_tcp, is_udp;
    struct address address;
    uint16_t port;
};

/* Returns ACT_NONE for a call that is of no interest. */
enum act_kind call_kind(const struct call *call);

/* The thread must be stopped at the end of the call. */
void act_decode(struct act *out, const struct call *call);
void act_free(struct act *act);

/* Where a link in the thread's /proc folder points, or NULL. The caller frees it. */
char *thread_link(pid_t thread, const char *name);

/* Whether the path means something else to each process, as /dev/stdout does. */
bool path_is_per_process(const char *path);

/* Adds a copy, and returns whether it was new. The set starts as NULL. */
bool string_set_add(void **set, const char *string);
