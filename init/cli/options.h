/* The command line. The two tables in options.c drive both the parser and --help. */
#pragma once

#include "init/plan/plan.h"

enum mode_id {

    MODE_BOOT,
    MODE_CONTAINMENT,
    MODE_EXEC,
    MODE_LEARN,

    MODE_CHECK,
    MODE_COMPILE,
    MODE_DESCRIBE,
    MODE_WHY,
    MODE_DOCTOR,
    MODE_STATUS,
    MODE_METRICS,
    MODE_RPC,
    MODE_PUBLISH,
    MODE_SUBSCRIBE,
    MODE_PENDING,
    MODE_APPROVE,
    MODE_REJECT,
    MODE_GRANT,
    MODE_REVOKE,
    MODE_RELOAD,
    MODE_WATCH,
    MODE_SERVE_EGRESS,
    MODE_HELP,
    MODE_VERSION,
    MODE_COUNT,
};

/* Of the modes that run no command. */
enum {
    EXIT_YES,
    EXIT_NO,
    EXIT_USAGE
};

struct invocation {
    enum mode_id mode;
    struct settings settings;
    struct strings operands;
    const char *app, *output;
    bool strict, always;
    double grant_time; /* --for; 0 if it is not given */
    char *fault, *fix; /* the first thing wrong with the command line, or NULL */
};

struct mode {
    const char *flag; /* NULL for a boot */
    const char *operands;
    unsigned required; /* operands, which follow the flag at once */
    size_t optional;

    const char *summary;
};

struct option {
    const char *flag;
    const char *value; /* its name, or NULL if it takes none */
    unsigned modes;    /* a bit for each mode that it applies to */
    const char *summary;
};

extern const struct mode modes[MODE_COUNT];
extern const struct option options[]; /* A NULL flag ends it. */

/* Borrows `words`, which end with NULL. */
void options_parse(struct invocation *out, char *const *words);
