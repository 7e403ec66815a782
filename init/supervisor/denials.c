#include "init/supervisor/denials.h"

#include <stdlib.h>

#define DENIALS_KEPT 256

/* The latest, in a ring. */
static struct denial {
    size_t app;
    char *capability;
} denials[DENIALS_KEPT];
static uint64_t denial_count;

void denials_add(size_t app, const char *capability)
{
    struct denial *slot = &denials[denial_count++ % DENIALS_KEPT];

    free(slot->capability);
    *slot = (struct denial){ app, xstrdup(capability) };
}

uint64_t denials_count(void)
{
    return denial_count;
}

void denials_list(struct strings *out, size_t app, uint64_t after)
{
    if (denial_count > DENIALS_KEPT && after < denial_count - DENIALS_KEPT)
        after = denial_count - DENIALS_KEPT;
    for (; after < denial_count; after++) {
        const struct denial *denial = &denials[after % DENIALS_KEPT];

        if (denial->app == app && !strings_has(out, denial->capability))
            strings_add(out, denial->capability);
    }
}
