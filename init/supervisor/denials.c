#include "init/supervisor/denials.h"

#include <stdlib.h>

#include "init/ipc/channel.h"

#define DENIALS_KEPT 256

struct denial {
    uint64_t number; /* among those of all apps */
    char *capability;
};

/* Each app's latest, so that one cannot push out another's. */
static struct {
    struct denial *slots;
    uint64_t count;
} rings[APPS_MAX];
static uint64_t denial_count;

void denials_add(size_t app, const char *capability)
{
    if (!rings[app].slots)
        rings[app].slots = xalloc(DENIALS_KEPT * sizeof(struct denial));
    struct denial *slot = &rings[app].slots[rings[app].count++ % DENIALS_KEPT];

    free(slot->capability);
    *slot = (struct denial){ ++denial_count, xstrdup(capability) };
}

uint64_t denials_count(void)
{
    return denial_count;
}

void denials_list(struct strings *out, size_t app, uint64_t after)
{
    uint64_t end = rings[app].count;

    for (uint64_t i = end - smaller(end, DENIALS_KEPT); i < end; i++) {
        const struct denial *denial = &rings[app].slots[i % DENIALS_KEPT];

        if (denial->number > after && !strings_has(out, denial->capability))
            strings_add(out, denial->capability);
    }
}
