/* Under --serve-egress a client is on a Unix socket, which reports no error once it has gone. */
#include <unistd.h>

#include "init/os/sockets.h"
#include "init/os/tunnel.h"
#include "tests/unit/unit.h"

static void a_peer_that_has_half_closed_has_not_gone(void **state)
{
    int pair[2];

    (void)state;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    shutdown(pair[1], SHUT_WR);
    assert_false(socket_probe_peer(pair[0]));
    close(pair[1]);
    assert_true(socket_probe_peer(pair[0]));
    close(pair[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_peer_that_has_half_closed_has_not_gone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
