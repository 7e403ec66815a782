/* What the bus, the broker and the relay are all told. Each one's configuration starts with it. */
#pragma once

#include "init/log/log.h"
#include "init/os/identity.h"
#include "policy/policy.h"

#define CONFIG_VERSION 1

struct helper_app {
    uid_t uid;
    int fence_ttl;
    struct policy *policy;
    bool has_broker; /* as at the start, whatever has been revoked since */
};

struct helper_config {
    char *boot_id;
    bool quiet, audit_on_stderr, audit_keeps_all;
    enum log_format log_format;
    int audit_file; /* or -1 */
    int counters;   /* a memory file */
    int abi;
    struct identity identity;
    struct helper_app *apps;
    size_t app_count;
};

coder helper_config_coder;

/* In init, the first fills in how this process logs. In a helper, the second does the same. */
void helper_config_take_log(struct helper_config *config, bool quiet);
void helper_config_open_log(const struct helper_config *config);

/* Returns the app's index, or -1. */
int helper_find_app(const struct helper_config *config, uid_t uid);

/* A configuration as a memory file, or a negative errno. */
int config_write(coder *fields, const void *config);

/* Fills a zeroed `config`, which goes to codec_free() either way. Returns NULL, or the key at
 * fault. */
const char *config_read(int file, coder *fields, void *config);
