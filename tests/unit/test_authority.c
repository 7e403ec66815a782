/* The broker's certificates, under a clock that the test moves. */
#include <openssl/pem.h>
#include <time.h>

#include "init/broker/authority.h"
#include "policy/net/certificate.h"
#include "tests/unit/unit.h"

static time_t now = 20000 * DAY;

time_t time(time_t *timer) /* in place of libc's */
{
    return timer ? (*timer = now) : now;
}

static X509_STORE *trust(const char *pem)
{
    BIO *memory = BIO_new_mem_buf(pem, -1);
    X509 *root = PEM_read_bio_X509(memory, NULL, NULL, NULL);
    X509_STORE *store = X509_STORE_new();

    assert_true(X509_STORE_add_cert(store, root));
    X509_STORE_set_flags(store, X509_V_FLAG_X509_STRICT);
    X509_free(root);
    BIO_free(memory);
    return store;
}

static int verdict(X509_STORE *store, X509 *leaf, const char *name)
{
    X509_STORE_CTX *check = X509_STORE_CTX_new();

    assert_non_null(leaf);
    assert_true(X509_STORE_CTX_init(check, store, leaf, NULL));
    X509_VERIFY_PARAM_set1_host(X509_STORE_CTX_get0_param(check), name, 0);
    X509_verify_cert(check);
    int fault = X509_STORE_CTX_get_error(check);
    X509_STORE_CTX_free(check);
    return fault;
}

static void certificates_stay_valid_however_long_the_container_runs(void **state)
{
    AUTO_FREE char *key = NULL, *pem = NULL;
    struct host host = { .name = "a.test" };
    EVP_PKEY *leaf_key;

    (void)state;
    assert_true(authority_create(&key, &pem));
    X509_STORE *store = trust(pem);
    authority_adopt(key);
    X509 *first = X509_dup(authority_issue(&host, &leaf_key));
    assert_int_equal(verdict(store, first, "b.test"), X509_V_ERR_HOSTNAME_MISMATCH);
    for (time_t step = DAY / 2; step < 10000 * DAY; now += step, step *= 8)
        assert_int_equal(verdict(store, authority_issue(&host, &leaf_key), host.name), X509_V_OK);
    assert_int_equal(verdict(store, first, host.name), X509_V_ERR_CERT_HAS_EXPIRED);
    X509_free(first);
    X509_STORE_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(certificates_stay_valid_however_long_the_container_runs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
