/* TLS ClientHellos. Where a client cuts its bytes, or its records, must not change the name. */
#include "init/broker/hello.h"

#include "tests/fuzz/fuzz.h"

#define RECORD_HEADER 5

/* The same handshake bytes, in records of at most 7. */
static void refragment(struct text *out, const uint8_t *data, size_t size)
{
    for (size_t at = 0; at + RECORD_HEADER <= size;) {
        const uint8_t *header = data + at;
        size_t end = smaller(size, at + RECORD_HEADER + (size_t)(header[3] << 8 | header[4]));

        for (at += RECORD_HEADER; at < end;) {
            uint8_t length = (uint8_t)smaller(7, end - at);

            text_add(out, (uint8_t[]){ header[0], 3, 1, 0, length }, RECORD_HEADER);
            text_add(out, data + at, length);
            at += length;
        }
    }
}

static void check_agrees(enum hello answer, const struct host *name, const uint8_t *data,
                         size_t size, bool may_wait)
{
    struct host other;
    enum hello again = hello_parse(data, size, 443, &other);

    HOLDS(again == answer || (may_wait && again == HELLO_INCOMPLETE));
    HOLDS(again != HELLO_NAMED || host_equal(name, &other));
}

void fuzz_hello(const uint8_t *data, size_t size)
{
    AUTO_TEXT struct text fragments = { 0 };
    struct host name, elsewhere;
    enum hello answer = hello_parse(data, size, 443, &name);

    if (hello_parse(data, size, 8443, &elsewhere) == HELLO_NAMED)
        HOLDS(answer == HELLO_NAMED && streq(name.name, elsewhere.name));
    for (size_t part = 0; part < size; part += 1 + size / 16)
        check_agrees(answer, &name, data, part, true);
    if (answer == HELLO_NAMED)
        check_host(&name);
    if (answer == HELLO_NAMED || answer == HELLO_UNNAMED) {
        refragment(&fragments, data, size);
        check_agrees(answer, &name, (const uint8_t *)fragments.data, fragments.length, false);
    }
}
