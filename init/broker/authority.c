#include "init/broker/authority.h"

#include <stdlib.h>
#include <time.h>

#define LEAVES_KEPT 64

struct leaf {
    char *name;
    time_t issued;
    struct text der;
};

static struct {
    char *pem;
    bool ready;
    mbedtls_pk_context key, leaf_key;
    struct leaf leaves[LEAVES_KEPT];
    size_t next_leaf;
} authority;

void authority_adopt(const char *key)
{
    authority.pem = key ? xstrdup(key) : NULL;
}

static bool get_ready(void)
{
    if (!authority.ready && authority.pem)
        authority.ready =
            certificate_make_key(&authority.leaf_key) &&
            mbedtls_pk_parse_key(&authority.key, (const uint8_t *)authority.pem,
                                 strlen(authority.pem) + 1, NULL, 0, tls_random, NULL) == 0;
    return authority.ready;
}

/* Each is issued anew after a day, so none nears its expiry however long the container runs. */
static const struct leaf *find_leaf(const struct host *host)
{
    time_t now = time(NULL);
    struct leaf *leaf;

    for (leaf = authority.leaves; leaf < authority.leaves + LEAVES_KEPT; leaf++)
        if (leaf->name && streq(leaf->name, host->name) && llabs(now - leaf->issued) < DAY)
            return leaf;
    leaf = &authority.leaves[authority.next_leaf++ % LEAVES_KEPT];
    free(leaf->name);
    text_cut(&leaf->der, 0);
    bool is_signed = certificate_sign(&leaf->der, host, &authority.leaf_key, &authority.key);
    leaf->name = is_signed ? xstrdup(host->name) : NULL;
    leaf->issued = now;
    return leaf->name ? leaf : NULL;
}

mbedtls_pk_context *authority_issue(mbedtls_x509_crt *out, const struct host *host)
{
    const struct leaf *leaf = get_ready() ? find_leaf(host) : NULL;

    if (!leaf ||
        mbedtls_x509_crt_parse_der(out, (const uint8_t *)leaf->der.data, leaf->der.length) != 0)
        return NULL;
    return &authority.leaf_key;
}
