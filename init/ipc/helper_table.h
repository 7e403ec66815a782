/* Our own processes. Each is this binary executed afresh, so that it holds none of init's memory.
 */
#pragma once

#include <sys/types.h>

#include "init/os/filter.h"

#define HELPER_FLAG "--internal-service" /* followed by its name */

enum helper_id {
    HELPER_BUS,
    HELPER_BROKER,
    HELPER_RELAY,
    HELPER_COUNT,
};

struct helper_type {
    const char *name;
    uid_t uid; /* and gid, where init can change them */
    enum filter filter;
};

extern const struct helper_type helper_types[HELPER_COUNT];

#define TRACER_NAME "tracer" /* It lives as long as one app, so it has no row. */

/* In a child: becomes the helper, with the two descriptors of channel.h. Returns only on failure.
 */
void helper_exec(const char *name, int config, int channel, char *const *env);
