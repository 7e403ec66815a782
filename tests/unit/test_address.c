/* Which addresses the broker dials. Nothing here opens a socket. */
#include "policy/net/address.h"
#include "policy/util/lists.h"
#include "tests/unit/unit.h"

static struct address parsed(const char *string)
{
    struct address address;

    if (!address_parse(string, &address))
        fail_msg("%s is no address", string);
    return address;
}

static void assert_class(enum address_class expected, const char *list)
{
    AUTO_STRINGS struct strings words = { 0 };

    strings_split(&words, list, " ");
    for (size_t i = 0; i < words.count; i++) {
        struct address address = parsed(words.items[i]);

        if (address_classify(&address) != expected)
            fail_msg("%s has class %d", words.items[i], address_classify(&address));
    }
}

static void private_ranges_end_where_they_should(void **state)
{
    static const char *const ranges[][2] = {
        /* the first and the last, then the neighbours outside */
        { "10.0.0.0 10.255.255.255", "9.255.255.255 11.0.0.0" },
        { "100.64.0.0 100.127.255.255", "100.63.255.255 100.128.0.0" },
        { "127.0.0.0 127.255.255.255", "126.255.255.255 128.0.0.0" },
        { "172.16.0.0 172.31.255.255", "172.15.255.255 172.32.0.0" },
        { "192.0.0.0 192.0.0.255", "191.255.255.255 192.0.1.0" },
        { "192.0.2.0 192.0.2.255", "192.0.1.255 192.0.3.0" },
        { "192.88.99.0 192.88.99.255", "192.88.98.255 192.88.100.0" },
        { "192.168.0.0 192.168.255.255", "192.167.255.255 192.169.0.0" },
        { "198.18.0.0 198.19.255.255", "198.17.255.255 198.20.0.0" },
        { "198.51.100.0 198.51.100.255", "198.51.99.255 198.51.101.0" },
        { "203.0.113.0 203.0.113.255", "203.0.112.255 203.0.114.0" },
        { "2001:1:: 2001:1ff:ffff::", "2000:ffff:: 2001:200::" },
        { "2001:db8:: 2001:db8:ffff::", "2001:db7:ffff:: 2001:db9::" },
        { "3fff:: 3fff:fff:ffff::", "3ffe:ffff:: 3fff:1000::" },
        { "::1 100:: 1fff:ffff:: 4000:: fc00:: fdff:ffff:: fec0::", "2000:: 3fff:ffff::" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        assert_class(ADDRESS_PRIVATE, ranges[i][0]);
        assert_class(ADDRESS_PUBLIC, ranges[i][1]);
    }
}

static void link_local_metadata_and_multicast_are_forbidden(void **state)
{
    (void)state;
    assert_class(ADDRESS_FORBIDDEN, "0.0.0.0 0.255.255.255 169.254.0.0 169.254.255.255");
    assert_class(ADDRESS_FORBIDDEN, "224.0.0.0 255.255.255.255 :: fe80:: febf:ffff:: ff02::1");
    assert_class(ADDRESS_FORBIDDEN, "169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192");
    assert_class(ADDRESS_FORBIDDEN, "fd00:ec2::254 fd20:ce::254");
    assert_class(ADDRESS_PUBLIC, "1.0.0.0 169.253.255.255 169.255.0.0 223.255.255.255");
}

static void ipv6_that_carries_ipv4_is_no_better_than_what_it_carries(void **state)
{
    (void)state;
    assert_class(ADDRESS_FORBIDDEN, "::ffff:169.254.0.1 ::169.254.0.1 ::ffff:0:169.254.0.1");
    assert_class(ADDRESS_FORBIDDEN, "64:ff9b::169.254.0.1 64:ff9b:1::169.254.0.1");
    assert_class(ADDRESS_FORBIDDEN, "2002:a9fe:1:: 2001::5601:fffe");
    assert_class(ADDRESS_PRIVATE, "::ffff:10.0.0.1 64:ff9b::127.0.0.1 2002:c0a8:1::");
    assert_class(ADDRESS_PRIVATE, "::11.0.0.1 64:ff9b:1::11.0.0.1 2001::f4ff:fffe");
    assert_class(ADDRESS_PUBLIC, "::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::");
}

static bool covers(const char *spelled, const char *member)
{
    struct address address = parsed(member);
    struct range range;

    assert_true(range_parse(spelled, &range));
    return range_covers(&range, &address);
}

static void a_range_is_a_prefix_or_one_address(void **state)
{
    static const char *const malformed[] = {
        "",     "/8",          "10.0.0.0/",  "10.0.0.0/33", "10.0.0.0/-1",
        "10/8", "010.0.0.0/8", "fd00::/129", "fd00::%lo/8"
    };
    struct range range;

    (void)state;
    assert_true(covers("10.1.2.3/9", "10.127.255.255"));
    assert_false(covers("10.1.2.3/9", "10.128.0.0"));
    assert_true(covers("10.0.0.1", "::ffff:10.0.0.1"));
    assert_false(covers("10.0.0.1", "10.0.0.0"));
    assert_false(covers("0.0.0.0/0", "fd00::1"));
    assert_true(covers("fd00::/127", "fd00::1"));
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_false(range_parse(malformed[i], &range));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(private_ranges_end_where_they_should),
        cmocka_unit_test(link_local_metadata_and_multicast_are_forbidden),
        cmocka_unit_test(ipv6_that_carries_ipv4_is_no_better_than_what_it_carries),
        cmocka_unit_test(a_range_is_a_prefix_or_one_address),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
