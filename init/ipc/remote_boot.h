/* What --serve-egress tells a container that boots behind it. */
#pragma once

#include "policy/policy_json.h"

/* For an HTTP GET. */
#define REMOTE_BOOT_PATH  "/agent-init/boot"
#define REMOTE_STATE_PATH "/agent-init/state"

/* Asks over a connected socket. Returns 0 or a negative errno. The caller frees `*out`, which is
 * NULL if the answer is not JSON. */
int remote_get(int fd, const char *path, struct node **out);

struct remote_boot {
    struct policy *policy;
    char *ca_certificate;     /* or NULL */
    struct strings stand_ins; /* one for each of sandbox.credentials */
};

coder remote_boot_coder;

/* What it judges by at the moment, for --why. */
struct remote_state {
    struct policy *policy;
    bool has_upstream;
};

coder remote_state_coder;
