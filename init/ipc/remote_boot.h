/* What --serve-egress tells a container that boots behind it. */
#pragma once

#include "policy/policy_json.h"

#define REMOTE_BOOT_PATH "/agent-init/boot" /* for an HTTP GET */

struct remote_boot {
    struct policy *policy;
    char *ca_certificate;     /* or NULL */
    struct strings stand_ins; /* one for each of sandbox.credentials */
};

coder remote_boot_coder;
