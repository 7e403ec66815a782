/* The `resources` block, which a manifest and a policy file spell alike. */
#pragma once

#include "policy/util/diag.h"
#include "policy/util/json.h"
#include "policy/util/node.h"

/* Each is 0 when it is not declared. */
struct resources {
    double cpu;
    int64_t memory_mb, gpu, pids;
};

/* `map` may be NULL, and then `out` is left as it is. */
void resources_read(struct resources *out, const struct node *map, struct diags *diags);

/* Writes nothing if nothing is declared. */
void resources_write(struct json *json, const char *key, const struct resources *resources);

uint64_t resources_memory_bytes(const struct resources *resources);

/* "512m", "1.5g", "64MiB" or bare bytes, as Docker reads them: in powers of 1024. */
bool parse_size(const char *string, uint64_t *bytes);
char *format_size(uint64_t bytes); /* The caller frees it. */
