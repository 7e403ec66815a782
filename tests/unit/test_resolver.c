/* The limit on lookups, with a name server that never answers: the only one in a private network.
 */
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "init/broker/resolver.h"
#include "tests/unit/unit.h"

#define QUERIES_MAX 8192

/* Returns the server's socket. With an empty /etc, the resolver asks 127.0.0.1. */
static int isolate(void)
{
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
    struct sockaddr_in server = { AF_INET, htons(53), { htonl(INADDR_LOOPBACK) }, { 0 } };

    if (unshare(CLONE_NEWNET | CLONE_NEWNS) < 0)
        skip();
    assert_int_equal(mount("", "/", "", MS_REC | MS_PRIVATE, NULL), 0);
    assert_int_equal(mount("empty", "/etc", "tmpfs", 0, NULL), 0);
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    assert_int_equal(ioctl(fd, SIOCSIFFLAGS, &loopback), 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&server, sizeof(server)), 0);
    return fd;
}

static struct lookup *ask(struct ev_loop *loop, size_t number)
{
    static ev_io never_woken;
    struct host host = { 0 };

    snprintf(host.name, sizeof(host.name), "n%zu.test", number);
    return lookup_start(loop, &host, &never_woken);
}

static void only_lookups_that_are_awaited_can_keep_another_out(void **state)
{
    static struct lookup *lookups[QUERIES_MAX];
    AUTO_CLOSE int server = isolate();
    struct ev_loop *loop = ev_loop_new(EVBACKEND_EPOLL);

    (void)state, (void)server;
    for (size_t i = 0; i < QUERIES_MAX; i++) {
        lookups[i] = ask(loop, i);
        assert_false(lookups[i]->done);
    }
    struct lookup *refused = ask(loop, QUERIES_MAX), *shared = ask(loop, 0);
    assert_true(refused->done && strstr(refused->failure, "too many") && !shared->done);
    for (size_t i = 0; i < QUERIES_MAX; i++)
        lookup_free(lookups[i]);
    struct lookup *admitted = ask(loop, QUERIES_MAX);
    assert_false(admitted->done || shared->done);
    lookup_free(refused);
    lookup_free(shared);
    lookup_free(admitted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_lookups_that_are_awaited_can_keep_another_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
