/* One tree for YAML and JSON alike, in which every value knows its line and its path. */
#pragma once

#include "policy/util/diag.h"

#define NODE_DEPTH_MAX 32

enum node_type {
    NODE_NULL,
    NODE_BOOL,
    NODE_NUMBER,
    NODE_STRING,
    NODE_LIST,
    NODE_MAP,
};

struct node {
    enum node_type type;
    unsigned line;
    struct node *parent;
    size_t index;   /* among the parent's items */
    char *key;      /* when the parent is a map */
    char *text;     /* of a scalar, as written */
    double number;  /* a boolean is 0 or 1 */
    bool is_folded; /* a YAML scalar without quotes that runs over several lines */
    struct node **items;
    size_t count;
};

#define AUTO_NODE CLEANUP(node_release)

/* Each reports at the node's line and path. */
void node_error(struct diags *diags, const struct node *node, const char *format, ...) PRINTF(3, 4);
void node_warning(struct diags *diags, const struct node *node, const char *format, ...)
    PRINTF(3, 4);

/* The parent owns the result. With no parent, the caller frees it. */
struct node *node_new(struct node *parent, const char *key, enum node_type type, unsigned line);
void node_free(struct node *node);
void node_release(struct node **node);
void node_reject_duplicates(const struct node *map, struct diags *diags);
void node_write(struct json *json, const char *key, const struct node *node);

/* Lookups for documents that we wrote ourselves. What is absent reads as NULL, 0 or empty. */
const struct node *node_get(const struct node *map, const char *key);
size_t node_count(const struct node *node);
const char *node_string(const struct node *map, const char *key);
int64_t node_number(const struct node *map, const char *key);
char *node_exact(const struct node *string); /* Undoes json_exact(). The caller frees it. */
void node_exact_strings(const struct node *list, struct strings *out);
void node_ports(const struct node *list, struct ports *out);
