/* The broker's certificates, under a clock that the test moves. */
#include <time.h>

#include "init/broker/authority.h"
#include "tests/unit/unit.h"

static time_t now = 20000 * DAY;

time_t time(time_t *timer) /* in place of libc's */
{
    return timer ? (*timer = now) : now;
}

static void certificates_stay_valid_however_long_the_container_runs(void **state)
{
    AUTO_FREE char *key = NULL, *pem = NULL;
    mbedtls_x509_crt root = { 0 }, first = { 0 };
    struct host host = { .name = "a.test" };
    uint32_t faults;

    (void)state;
    assert_true(authority_create(&key, &pem));
    assert_int_equal(mbedtls_x509_crt_parse(&root, (const uint8_t *)pem, strlen(pem) + 1), 0);
    authority_adopt(key);
    assert_non_null(authority_issue(&first, &host));
    for (time_t step = DAY / 2; step < 10000 * DAY; now += step, step *= 8) {
        mbedtls_x509_crt leaf = { 0 };

        assert_non_null(authority_issue(&leaf, &host));
        assert_int_equal(
            mbedtls_x509_crt_verify(&leaf, &root, NULL, host.name, &faults, NULL, NULL), 0);
        mbedtls_x509_crt_free(&leaf);
    }
    assert_true(mbedtls_x509_time_is_past(&first.valid_to));
    mbedtls_x509_crt_free(&first);
    mbedtls_x509_crt_free(&root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(certificates_stay_valid_however_long_the_container_runs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
