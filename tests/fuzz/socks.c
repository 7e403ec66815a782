/* A SOCKS greeting and the request after it. No message is taken before its last byte is there. */
#include "init/broker/socks.h"

#include "tests/fuzz/fuzz.h"

void fuzz_socks(const uint8_t *data, size_t size)
{
    enum socks_code code = SOCKS_FAILED;
    struct host target;
    bool acceptable;
    size_t used = socks_parse_greeting(data, size, &acceptable);

    HOLDS(used <= size);
    if (used == 0)
        return;
    HOLDS(socks_parse_greeting(data, used - 1, &acceptable) == 0);

    const uint8_t *request = data + used;
    size_t length = socks_parse_request(request, size - used, &target, &code);
    HOLDS(length <= size - used);
    if (length == 0 || code != SOCKS_SUCCEEDED)
        return;
    HOLDS(target.port == (request[length - 2] << 8 | request[length - 1]));
    check_host(&target);
    for (size_t part = 0; part < length; part++)
        HOLDS(socks_parse_request(request, part, &target, &code) == 0);
}
