#include "policy/resources.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "policy/util/schema.h"

#define INTEGER_MAX ((int64_t)1 << 53)

static int64_t read_count(const struct node *map, const char *key, struct diags *diags)
{
    return expect_integer(node_get(map, key), 1, INTEGER_MAX, diags) ? node_number(map, key) : 0;
}

void resources_read(struct resources *out, const struct node *map, struct diags *diags)
{
    static const char *const keys[] = { "cpu", "memory_mb", "gpu", "pids", NULL };
    const struct node *cpu = node_get(map, "cpu");

    if (!expect_type(map, NODE_MAP, diags))
        return;
    *out = (struct resources){ 0 };
    if (expect_type(cpu, NODE_NUMBER, diags)) {
        out->cpu = cpu->number;
        if (!isfinite(cpu->number) || cpu->number <= 0) {
            node_error(diags, cpu, "must be a finite number above 0");
            diag_fix(diags, "write a number of cores, like 0.5");
        }
    }
    out->memory_mb = read_count(map, "memory_mb", diags);
    out->gpu = read_count(map, "gpu", diags);
    out->pids = read_count(map, "pids", diags);
    warn_of_misspelt_keys(map, keys, diags);
}

static void write_count(struct json *json, const char *key, int64_t count)
{
    if (count)
        json_number(json, key, count);
}

void resources_write(struct json *json, const char *key, const struct resources *resources)
{
    if (resources->cpu <= 0 && !resources->memory_mb && !resources->gpu && !resources->pids)
        return;
    json_open_map(json, key);
    if (resources->cpu > 0)
        json_real(json, "cpu", resources->cpu);
    write_count(json, "memory_mb", resources->memory_mb);
    write_count(json, "gpu", resources->gpu);
    write_count(json, "pids", resources->pids);
    json_close(json);
}

uint64_t resources_memory_bytes(const struct resources *resources)
{
    return smaller((uint64_t)resources->memory_mb, INTEGER_MAX >> 20) << 20;
}

bool parse_size(const char *string, uint64_t *bytes)
{
    static const char *const units[][3] = {
        { "", "b", "b" },     { "k", "kb", "kib" }, { "m", "mb", "mib" },
        { "g", "gb", "gib" }, { "t", "tb", "tib" },
    };
    AUTO_FREE char *digits = xstrndup(string, strspn(string, DIGITS "."));
    char *end;
    double number = strtod(digits, &end);

    if (end == digits || *end)
        return false;
    for (size_t power = 0; power < COUNT_OF(units); power++) {
        double size = number * (double)((uint64_t)1 << (10 * power));

        for (size_t i = 0; i < COUNT_OF(*units); i++) {
            if (strcasecmp(string + strlen(digits), units[power][i]) != 0 || size > INTEGER_MAX)
                continue;
            *bytes = (uint64_t)size;
            return true;
        }
    }
    return false;
}

char *format_size(uint64_t bytes)
{
    const uint64_t mebibyte = 1 << 20;

    if (bytes % mebibyte == 0)
        return xformat("%" PRIu64 " MiB", bytes / mebibyte);
    return xformat("%.1f MiB", (double)bytes / (double)mebibyte);
}
