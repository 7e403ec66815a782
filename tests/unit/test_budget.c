#include <sys/socket.h>

#include "init/os/budget.h"
#include "init/os/sockets.h"
#include "policy/util/base.h"
#include "tests/unit/unit.h"

#define MIB ((size_t)1 << 20)

static void an_unread_socket_is_charged_for_no_more_than_an_ample_buffer(void **state)
{
    struct budget budget = { .memory_max = 32 * MIB };
    struct charge charge = { .budget = &budget };
    int fd = socket(AF_INET, SOCK_STREAM, 0), size = 0;

    (void)state;
    socket_option(fd, SOL_SOCKET, SO_RCVBUF, 4 * MIB);
    getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, &(socklen_t){ sizeof(size) });
    size_t charged = charge_fit_socket(&charge, fd, true, false);
    close_fd(&fd);
    if (size != 8 * MIB)
        skip(); /* It needs a higher net.core.rmem_max. */
    assert_int_equal(charged, 6 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unread_socket_is_charged_for_no_more_than_an_ample_buffer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
