#include "init/log/rate.h"

#include <time.h>

#include "policy/util/base.h"

static struct allowance {
    char *app; /* "" for none */
    const char *kind;
    double paid_at; /* when all that it has logged is paid for */
    uint64_t left_out;
} * allowances;
static size_t allowance_count;

static struct allowance *find(const char *app, const char *kind)
{
    for (size_t i = 0; i < allowance_count; i++)
        if (streq(allowances[i].kind, kind) && streq(allowances[i].app, app))
            return &allowances[i];
    struct allowance *fresh = APPEND(allowances, allowance_count);
    *fresh = (struct allowance){ .app = xstrdup(app), .kind = kind };
    return fresh;
}

bool rate_admit(const char *app, const char *kind)
{
    struct allowance *allowance = find(app ? app : "", kind);
    struct timespec clock = { 0 };

    clock_gettime(CLOCK_MONOTONIC, &clock);
    double now = (double)clock.tv_sec + (double)clock.tv_nsec / 1e9;
    if (allowance->paid_at < now)
        allowance->paid_at = now;
    if ((allowance->paid_at - now) * RATE_PER_SECOND >= RATE_BURST) {
        allowance->left_out++;
        return false;
    }
    allowance->paid_at += 1.0 / RATE_PER_SECOND;
    return true;
}

void rate_take_counts(void (*report)(const char *app, const char *kind, uint64_t count))
{
    for (size_t i = 0; i < allowance_count; i++) {
        struct allowance taken = allowances[i];

        allowances[i].left_out = 0;
        if (taken.left_out)
            report(*taken.app ? taken.app : NULL, taken.kind, taken.left_out);
    }
}
