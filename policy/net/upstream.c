#include "policy/net/upstream.h"

#include <stdlib.h>
#include <strings.h>

#include "policy/net/target.h"
#include "policy/util/base64.h"
#include "policy/util/lists.h"

const char *upstream_parse(struct upstream *out, const char *url)
{
    AUTO_TEXT struct text plain = { 0 };
    struct text encoded = { 0 };

    if (strncasecmp(url, "http://", 7) == 0)
        url += 7;
    else if (strstr(url, "://"))
        return "has a scheme other than http://";
    const char *at = strrchr(url, '@'), *authority = at ? at + 1 : url;
    if (host_parse(&out->host, authority, strcspn(authority, "/"), 80))
        return "has no valid host and port";
    if (at && !percent_decode(&plain, url, (size_t)(at - url)))
        return "has a bad % escape in its user or password";
    if (at && !strchr(text_string(&plain), ':'))
        text_puts(&plain, ":");
    if (at)
        base64_encode(&encoded, &plain);
    out->credentials = encoded.data;
    return NULL;
}

void upstream_free(struct upstream *upstream)
{
    free(upstream->credentials);
    upstream->credentials = NULL;
}

bool upstream_is_bypassed(const char *list, const struct host *host)
{
    AUTO_STRINGS struct strings entries = { 0 };

    strings_split(&entries, list ? list : "", ", ");
    for (size_t i = 0; i < entries.count; i++) {
        const char *entry = entries.items[i];
        struct host named;
        struct range range;

        if (streq(entry, "*") || (host->is_address && range_parse(entry, &range) &&
                                  range_covers(&range, &host->address)))
            return true;
        entry += strspn(entry, "*.");
        if (host_parse(&named, entry, strlen(entry), host->port) || named.port != host->port)
            continue;
        AUTO_FREE char *below = xformat(".%s", named.name);
        if (streq(host->name, named.name) || ends_with(host->name, below))
            return true;
    }
    return false;
}
