/* A query to the broker's name server. Its name has one spelling, and a reply is one to that query.
 */
#include "init/broker/dns.h"

#include "tests/fuzz/fuzz.h"

void fuzz_dns(const uint8_t *data, size_t size)
{
    AUTO_TEXT struct text reply = { 0 };
    struct dns_query query, echoed;
    struct address address;

    if (!dns_query_parse(&query, data, size))
        return;
    address_parse("198.19.0.1", &address);
    dns_write_reply(&reply, &query, query.fault, query.fault ? NULL : &address);
    if (!query.fault) {
        query.host.port = 443;
        check_host(&query.host);
        HOLDS(!query.host.is_address);
    }
    if (reply.length) {
        HOLDS(memcmp(reply.data, data, 2) == 0 && reply.length <= 1024);

        /* Two servers cannot be made to answer each other for ever. */
        HOLDS(!dns_query_parse(&echoed, (const uint8_t *)reply.data, reply.length));
    }
    dns_query_free(&query);
}
