/* What the broker is told. */
#pragma once

#include "init/ipc/helper_config.h"

/* One of each for each of an app's sandbox.credentials. */
struct app_credentials {
    struct strings values, stand_ins;
    struct strings previous; /* the values before --reload, or ""; empty until there has been one */
};

/* Where the broker sends traffic, and whom it trusts. Any may be NULL. */
struct egress {
    char *upstream; /* a proxy's URL */
    char *bypass;   /* NO_PROXY for that proxy */
    char *github;   /* where api.github.com is really dialled */
    char *roots_path, *github_roots_path;
};

/* Direct connections and the apps' lookups. Zero is off. */
struct direct_config {
    bool is_on;
    int pool_file;         /* a memory file, empty at first, that outlasts each broker */
    char *pool_range;      /* of IPv4; NULL for the usual */
    int dns_listener;      /* SOCK_SEQPACKET, or -1 */
    struct strings tokens; /* for that listener, one for each app */
};

struct broker_config {
    struct helper_config common;
    int listener, github_listener;       /* The second may be -1. */
    struct app_credentials *credentials; /* one for each app */
    size_t credentials_count;
    struct egress egress;
    char *ca_key, *ca_certificate; /* NULL if nothing is inspected */
    bool serves_containers;        /* --serve-egress */
    struct policy *served_policy; /* with that: as it was at the start, for containers to compare */
    bool notes_decisions;         /* An operator is watching. */
    bool identifies_callers, can_ask, notes_denied, notes_used, traces_denials;
    struct direct_config direct;
};

coder broker_config_coder;
