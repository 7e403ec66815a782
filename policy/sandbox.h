/* The `sandbox:` block: what is taken away from an app's grants. */
#pragma once

#include "policy/net/host.h"
#include "policy/util/node.h"

enum effect {
    EFFECT_ALLOW,
    EFFECT_ASK,
    EFFECT_DENY,
};

enum subject {
    SUBJECT_HOST,
    SUBJECT_REQUEST,
    SUBJECT_EXEC_COMMAND,
    SUBJECT_PUBLISH,
    SUBJECT_SUBSCRIBE,
};

extern const char *const effect_names[];
extern const char *const subject_names[];

static inline bool subject_is_topic(enum subject subject)
{
    return subject == SUBJECT_PUBLISH || subject == SUBJECT_SUBSCRIBE;
}

struct rule {
    enum effect effect;
    enum subject subject;
    char *pattern; /* NULL in the rule that stands for --ask */
    char *message; /* may be NULL */
    unsigned line;

    /* A request's three parts are matched apart, so that a * in the host cannot reach into a path
     * that the app chooses. */
    char *method;
    struct host_pattern host;
    char *path;
};

struct credential {
    char *name;
    struct strings scopes;
    struct host_pattern *hosts; /* one for each scope */
    unsigned line;
};

struct sandbox {
    bool present;
    struct strings hide, readonly; /* The last segment of each may be a pattern. */
    struct strings protect;        /* names of sets */
    bool limits_exec;
    struct strings exec;
    bool forbids_subprocess;
    bool proxy_only;
    double ttl; /* seconds; 0 for none */
    struct credential *credentials;
    size_t credential_count;
    struct rule *rules;
    size_t rule_count;
};

void sandbox_read(struct sandbox *out, const struct node *block, struct diags *diags);

/* Appends a sentence that names a denying rule, and gives its message. */
void rule_explain(struct text *out, const struct rule *rule);

/* Blocks that mean the same are written the same. */
void sandbox_write(struct json *json, const char *key, const struct sandbox *sandbox);
void sandbox_free(struct sandbox *sandbox);
