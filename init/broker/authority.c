#include "init/broker/authority.h"

#include <openssl/pem.h>
#include <stdlib.h>
#include <time.h>

#include "policy/net/certificate.h"

#define LEAVES_KEPT 64

struct leaf {
    char *name;
    time_t issued;
    X509 *certificate;
};

static struct {
    char *pem;
    EVP_PKEY *key, *leaf_key;
    struct leaf leaves[LEAVES_KEPT];
    size_t next_leaf;
} authority;

void authority_adopt(const char *key)
{
    free(authority.pem);
    authority.pem = key ? xstrdup(key) : NULL;
}

static bool get_ready(void)
{
    if (!authority.key && authority.pem) {
        BIO *pem = BIO_new_mem_buf(authority.pem, -1);

        authority.key = pem ? PEM_read_bio_PrivateKey(pem, NULL, NULL, NULL) : NULL;
        BIO_free(pem);
    }
    if (!authority.leaf_key)
        authority.leaf_key = certificate_make_key();
    return authority.key && authority.leaf_key;
}

/* Each is issued anew after a day, so none nears its expiry however long the container runs. */
X509 *authority_issue(const struct host *host, EVP_PKEY **key)
{
    time_t now = time(NULL);
    struct leaf *leaf;

    if (!get_ready())
        return NULL;
    *key = authority.leaf_key;
    for (leaf = authority.leaves; leaf < authority.leaves + LEAVES_KEPT; leaf++)
        if (leaf->certificate && streq(leaf->name, host->name) && llabs(now - leaf->issued) < DAY)
            return leaf->certificate;
    leaf = &authority.leaves[authority.next_leaf++ % LEAVES_KEPT];
    free(leaf->name);
    X509_free(leaf->certificate);
    leaf->name = xstrdup(host->name);
    leaf->issued = now;
    leaf->certificate = certificate_sign(host, authority.leaf_key, authority.key);
    return leaf->certificate;
}
