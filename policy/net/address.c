#include "policy/net/address.h"

#include <arpa/inet.h>

#define IPV4_OFFSET 12
#define IPV4_BITS   96

/* clang-format off */
#define V4(a, b, c, d, bits) { { { [10] = 0xff, 0xff, a, b, c, d } }, IPV4_BITS + (bits) }
#define V6(bits, ...)        { { { __VA_ARGS__ } }, bits }
/* clang-format on */

static const struct range ipv4 = V4(0, 0, 0, 0, 0);
static const struct range loopback4 = V4(127, 0, 0, 0, 8);
static const struct range loopback6 = V6(128, [15] = 1);
static const struct range global_unicast = V6(3, 0x20);

static const struct range forbidden_ranges[] = {
    V4(0, 0, 0, 0, 8),                                  /* "this host" */
    V4(169, 254, 0, 0, 16),                             /* link-local, most clouds' metadata */
    V4(100, 100, 100, 200, 32),                         /* Alibaba's metadata */
    V4(168, 63, 129, 16, 32),                           /* Azure's host agent */
    V4(192, 0, 0, 192, 32),                             /* Oracle's metadata */
    V4(224, 0, 0, 0, 3),                                /* multicast, reserved, broadcast */
    V6(128, 0),                                         /* unspecified */
    V6(10, 0xfe, 0x80),                                 /* link-local */
    V6(8, 0xff),                                        /* multicast */
    V6(32, 0xfd, 0x00, 0x0e, 0xc2),                     /* AWS's metadata */
    V6(128, 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54), /* Google's metadata */
};

/* All IPv6 outside 2000::/3 counts as private too. */
static const struct range private_ranges[] = {
    V4(10, 0, 0, 0, 8),
    V4(100, 64, 0, 0, 10), /* carrier NAT */
    V4(127, 0, 0, 0, 8),
    V4(172, 16, 0, 0, 12),
    V4(192, 0, 0, 0, 24),   /* protocol assignments */
    V4(192, 0, 2, 0, 24),   /* documentation */
    V4(192, 88, 99, 0, 24), /* 6to4 relays */
    V4(192, 168, 0, 0, 16),
    V4(198, 18, 0, 0, 15),          /* benchmarking */
    V4(198, 51, 100, 0, 24),        /* documentation */
    V4(203, 0, 113, 0, 24),         /* documentation */
    V6(23, 0x20, 0x01),             /* protocol assignments, Teredo among them */
    V6(32, 0x20, 0x01, 0x0d, 0xb8), /* documentation */
    V6(20, 0x3f, 0xff),             /* documentation */
};

/* IPv6 forms that a gateway turns into the IPv4 address that they carry. */
static const struct carrier {
    struct range range;
    unsigned offset;
    uint8_t inverted;
    bool global; /* as good as the address that it carries */
} carriers[] = {
    { V6(96, 0x00, 0x64, 0xff, 0x9b), 12, 0, true },        /* NAT64 */
    { V6(48, 0x00, 0x64, 0xff, 0x9b, 0, 1), 12, 0, false }, /* local NAT64 */
    { V6(16, 0x20, 0x02), 2, 0, true },                     /* 6to4 */
    { V6(32, 0x20, 0x01), 12, 0xff, false },                /* Teredo */
    { V6(96, [8] = 0xff, 0xff), 12, 0, false },             /* SIIT */
    { V6(96, 0), 12, 0, false },                            /* IPv4-compatible */
};

bool range_covers(const struct range *range, const struct address *address)
{
    unsigned whole = range->bits / 8, rest = range->bits % 8;

    return memcmp(range->first.bytes, address->bytes, whole) == 0 &&
           (rest == 0 || (range->first.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0);
}

bool address_is_ipv4(const struct address *address)
{
    return range_covers(&ipv4, address);
}

bool address_is_loopback(const struct address *address)
{
    return range_covers(&loopback4, address) || range_covers(&loopback6, address);
}

bool range_is_forbidden(const struct range *range)
{
    for (size_t i = 0; i < COUNT_OF(forbidden_ranges); i++)
        if (range->bits >= forbidden_ranges[i].bits &&
            range_covers(&forbidden_ranges[i], &range->first))
            return true;
    return false;
}

enum address_class address_classify(const struct address *address)
{
    if (range_is_forbidden(&(struct range){ *address, 128 }))
        return ADDRESS_FORBIDDEN;
    if (address_is_loopback(address))
        return ADDRESS_PRIVATE;
    for (const struct carrier *c = carriers; c < carriers + COUNT_OF(carriers); c++) {
        struct address carried = ipv4.first;

        if (!range_covers(&c->range, address))
            continue;
        for (unsigned i = 0; i < 4; i++)
            carried.bytes[IPV4_OFFSET + i] = address->bytes[c->offset + i] ^ c->inverted;
        enum address_class class = address_classify(&carried);
        return class == ADDRESS_PUBLIC && !c->global ? ADDRESS_PRIVATE : class;
    }
    for (size_t i = 0; i < COUNT_OF(private_ranges); i++)
        if (range_covers(&private_ranges[i], address))
            return ADDRESS_PRIVATE;
    return address_is_ipv4(address) || range_covers(&global_unicast, address) ? ADDRESS_PUBLIC
                                                                              : ADDRESS_PRIVATE;
}

bool address_parse(const char *string, struct address *out)
{
    struct address address = ipv4.first;
    bool is_ipv6 = strchr(string, ':');

    if (inet_pton(is_ipv6 ? AF_INET6 : AF_INET, string,
                  address.bytes + (is_ipv6 ? 0 : IPV4_OFFSET)) != 1)
        return false;
    *out = address;
    return true;
}

void address_format(const struct address *address, char out[INET6_ADDRSTRLEN])
{
    if (address_is_ipv4(address))
        inet_ntop(AF_INET, address->bytes + IPV4_OFFSET, out, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, address->bytes, out, INET6_ADDRSTRLEN);
}

bool address_from_socket(const struct sockaddr *socket_address, struct address *out, uint16_t *port)
{
    const struct sockaddr_in *in = (const void *)socket_address;
    const struct sockaddr_in6 *in6 = (const void *)socket_address;

    if (socket_address->sa_family == AF_INET) {
        *out = ipv4.first;
        memcpy(out->bytes + IPV4_OFFSET, &in->sin_addr, sizeof(in->sin_addr));
        *port = ntohs(in->sin_port);
        return true;
    }
    if (socket_address->sa_family != AF_INET6)
        return false;
    memcpy(out->bytes, &in6->sin6_addr, sizeof(out->bytes));
    *port = ntohs(in6->sin6_port);
    return true;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out)
{
    struct sockaddr_in in = { .sin_family = AF_INET, .sin_port = htons(port) };
    struct sockaddr_in6 in6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };

    if (address_is_ipv4(address)) {
        memcpy(&in.sin_addr, address->bytes + IPV4_OFFSET, sizeof(in.sin_addr));
        memcpy(out, &in, sizeof(in));
        return sizeof(in);
    }
    memcpy(&in6.sin6_addr, address->bytes, sizeof(address->bytes));
    memcpy(out, &in6, sizeof(in6));
    return sizeof(in6);
}

bool range_parse(const char *string, struct range *out)
{
    const char *slash = strchr(string, '/');
    AUTO_FREE char *first = xstrndup(string, strcspn(string, "/"));
    uint64_t width = strchr(first, ':') ? 128 : 32, bits = width;

    if ((slash && !parse_number(slash + 1, width, &bits)) || !address_parse(first, &out->first))
        return false;
    out->bits = (unsigned)(128 - width + bits);
    return true;
}
