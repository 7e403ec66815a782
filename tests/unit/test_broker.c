/* The broker with no process around it: the test is the app, the origin and init, on one loop. */
#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/broker/broker.h"
#include "init/ipc/direct.h"
#include "init/os/sockets.h"
#include "policy/manifest.h"
#include "tests/unit/unit.h"

#define TURNS_MAX 20000 /* of a millisecond each, when nothing happens */
#define GRANTS    "'network:host:127.0.0.1:*', 'network:private:127.0.0.1'"
#define TOKEN     "the app's"
#define NO_BODY   "HTTP/1.1 204 No Content\r\n\r\n"

static struct rig {
    struct ev_loop *loop;
    struct broker *broker;
    struct broker_counters counters;
    struct helper_app app;
    struct app_credentials credentials;
    struct broker_config config;
    struct address_pool *pool;
    int init[2], listener;
    uint16_t port;
} rig;

static void set_policy(const char *capabilities, const char *rules)
{
    AUTO_DIAGS struct diags diags = { .file = "berth.yml" };
    AUTO_TEXT struct text source = { 0 };
    struct policy *old = rig.app.policy;

    text_printf(&source, "{name: app, version: 1.0.0, capabilities: [%s], sandbox: {rules: [%s]}}",
                capabilities, rules);
    rig.app.policy = manifest_parse(
        &source, &(struct site){ "/app", EGRESS_PORT, GITHUB_PORT, MESH_PORT, false }, &diags);
    assert_int_equal(diags.errors, 0);
    if (rig.broker)
        broker_configure(rig.broker, &rig.config);
    policy_free(old);
}

static int set_up(void **state)
{
    struct address loopback;

    (void)state;
    rig = (struct rig){ .loop = ev_loop_new(0),
                        .config = { .common = { .apps = &rig.app, .app_count = 1 },
                                    .credentials = &rig.credentials,
                                    .can_ask = true } };
    rig.pool = xalloc(sizeof(*rig.pool));
    strings_add(&rig.config.direct.tokens, TOKEN);
    address_parse("127.0.0.1", &loopback);
    rig.listener = tcp_listen(&loopback, &rig.port, NULL);
    assert_true(rig.listener >= 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, rig.init), 0);
    set_policy(GRANTS, "");
    rig.broker = broker_new(rig.loop, &rig.config, &rig.counters, rig.pool, rig.init[1]);
    return 0;
}

/* LeakSanitizer then sees whatever a connection in any phase has left. */
static int tear_down(void **state)
{
    (void)state;
    broker_free(rig.broker);
    assert_int_equal(rig.counters.apps->connections, 0);
    assert_false(ev_run(rig.loop, EVRUN_NOWAIT));
    ev_loop_destroy(rig.loop);
    policy_free(rig.app.policy);
    strings_free(&rig.config.direct.tokens);
    free(rig.pool);
    close(rig.init[0]);
    close(rig.init[1]);
    close(rig.listener);
    return 0;
}

static void run_until_readable(int fd)
{
    for (int turn = 0; turn < TURNS_MAX; turn++) {
        ev_run(rig.loop, EVRUN_NOWAIT);
        if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 1) > 0)
            return;
    }
    fail_msg("nothing arrived");
}

static int connect_app(void)
{
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    broker_accept(rig.broker, ends[1], 0, PORT_EGRESS);
    return ends[0];
}

static int accept_origin(void)
{
    run_until_readable(rig.listener);
    return accept(rig.listener, NULL, NULL);
}

static void expect_bytes(int fd, const char *wanted, size_t length)
{
    char heard[4096] = "";

    run_until_readable(fd);
    assert_true(read(fd, heard, sizeof(heard) - 1) >= (ssize_t)length);
    if (memcmp(heard, wanted, length) != 0)
        fail_msg("heard %s", heard);
}

static void expect(int fd, const char *start)
{
    expect_bytes(fd, start, strlen(start));
}

static void expect_end(int fd)
{
    run_until_readable(fd);
    assert_int_equal(read(fd, &(char){ 0 }, 1), 0);
}

static void ask_for(int app, const char *method, const char *path)
{
    dprintf(app, "%s http://127.0.0.1:%u%s HTTP/1.1\r\n\r\n", method, rig.port, path);
}

static struct note next_note(void)
{
    struct note note;

    run_until_readable(rig.init[0]);
    assert_int_equal(read(rig.init[0], &note, sizeof(note)), sizeof(note));
    return note;
}

static void a_refusal_leaves_the_connection_and_its_origin_usable(void **state)
{
    AUTO_CLOSE int app = connect_app();

    (void)state;
    set_policy(GRANTS, "{effect: deny, request: 'DELETE *'}");
    ask_for(app, "GET", "/first");
    AUTO_CLOSE int origin = accept_origin();
    expect(origin, "GET /first HTTP/1.1\r\nHost: 127.0.0.1:");
    dprintf(origin, NO_BODY);
    expect(app, NO_BODY);
    ask_for(app, "DELETE", "/second");
    expect(app, "HTTP/1.1 403 ");
    ask_for(app, "GET", "/third");
    expect(origin, "GET /third ");
}

static void each_front_end_opens_the_same_tunnel(void **state)
{
    AUTO_CLOSE int http = connect_app(), socks = connect_app();
    uint8_t request[] = { 5, 1, 0, 1, 127, 0, 0, 1, (uint8_t)(rig.port >> 8), (uint8_t)rig.port };

    (void)state;
    dprintf(http, "CONNECT 127.0.0.1:%u HTTP/1.1\r\n\r\nby http", rig.port);
    AUTO_CLOSE int first = accept_origin();
    expect(http, "HTTP/1.1 200 ");
    expect(first, "by http");

    assert_int_equal(write(socks, "\5\1\0", 3), 3);
    expect_bytes(socks, "\5\0", 2);
    assert_int_equal(write(socks, request, sizeof(request)), sizeof(request));
    AUTO_CLOSE int second = accept_origin();
    expect_bytes(socks, "\5\0", 2);
    dprintf(second, "by socks");
    expect(socks, "by socks");
    assert_int_equal(rig.counters.apps->hosts_allowed, 2);
}

static void a_new_configuration_ends_only_what_it_takes_away(void **state)
{
    static const char *const remaining[] = { "'network:private:127.0.0.1'",
                                             "'network:host:127.0.0.1:*'" };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(remaining); i++) {
        set_policy(GRANTS, "");
        AUTO_CLOSE int waiting = connect_app(), reading = connect_app(), tunnel = connect_app();
        ask_for(waiting, "GET", "/");
        AUTO_CLOSE int silent = accept_origin();
        expect(silent, "GET / ");
        ask_for(reading, "GET", "/");
        AUTO_CLOSE int replying = accept_origin();
        dprintf(tunnel, "CONNECT 127.0.0.1:%u HTTP/1.1\r\n\r\n", rig.port);
        AUTO_CLOSE int far_end = accept_origin();
        expect(tunnel, "HTTP/1.1 200 ");

        set_policy(GRANTS ", 'network:host:a.test'", "");
        dprintf(replying, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf");
        expect(reading, "HTTP/1.1 200 ");
        dprintf(far_end, "still open");
        expect(tunnel, "still open");

        set_policy(remaining[i], "");
        expect(waiting, "HTTP/1.1 403 ");
        expect_end(reading);
        expect_end(tunnel);
    }
}

static void a_question_outlives_the_configuration_that_raised_it(void **state)
{
    AUTO_CLOSE int app = connect_app();

    (void)state;
    set_policy(GRANTS, "{effect: ask, request: 'POST *'}");
    ask_for(app, "POST", "/a/../pay");
    struct note note = next_note();
    assert_true(note.kind == NOTE_ASK && ends_with(note.text, "/pay"));
    set_policy(GRANTS, "");
    note.kind = NOTE_REJECTED;
    broker_take_note(rig.broker, &note);
    expect(app, "HTTP/1.1 403 ");
}

static void a_client_that_leaves_withdraws_its_question(void **state)
{
    int app = connect_app();

    (void)state;
    set_policy(GRANTS, "{effect: ask, host: '*'}");
    ask_for(app, "GET", "/");
    uint64_t ticket = next_note().ticket;
    close(app);
    struct note note = next_note();
    assert_true(note.kind == NOTE_WITHDRAW && note.ticket == ticket);
}

/* A query for the address of "localhost", and where the answer has its code and its address. */
#define QUERY       "\1\2\1\0\0\1\0\0\0\0\0\0\11localhost\0\0\1\0\1"
#define CODE_OFFSET 3
#define NXDOMAIN    3

static int connect_to_name_server(const char *token)
{
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    broker_accept_dns(rig.broker, ends[1]);
    dprintf(ends[0], "%s", token);
    return ends[0];
}

/* 0 if there is no such name. */
static in_addr_t look_up_localhost(void)
{
    AUTO_CLOSE int server = connect_to_name_server(TOKEN);
    uint8_t reply[512];
    in_addr_t address = 0;

    assert_int_equal(write(server, QUERY, sizeof(QUERY) - 1), sizeof(QUERY) - 1);
    run_until_readable(server);
    ssize_t length = read(server, reply, sizeof(reply));
    assert_true(length >= (ssize_t)sizeof(QUERY) - 1);
    if ((reply[CODE_OFFSET] & 0xf) != NXDOMAIN)
        memcpy(&address, reply + length - sizeof(address), sizeof(address));
    return address;
}

static int connect_directly(in_addr_t address, uint16_t port, uint8_t error)
{
    struct direct_preamble preamble = { DIRECT_MARK, true, htons(port), { address } };
    int app = connect_app();

    assert_int_equal(write(app, &preamble, sizeof(preamble)), sizeof(preamble));
    expect_bytes(app, (char *)&error, 1);
    return app;
}

static void a_granted_name_gets_an_address_that_a_later_broker_still_knows(void **state)
{
    (void)state;
    assert_int_equal(look_up_localhost(), 0);
    set_policy("'network:host:localhost:*', 'network:private:127.0.0.1'", "");
    in_addr_t address = look_up_localhost();
    assert_int_equal(address, inet_addr("198.19.255.254"));

    broker_free(rig.broker);
    rig.broker = broker_new(rig.loop, &rig.config, &rig.counters, rig.pool, rig.init[1]);
    AUTO_CLOSE int app = connect_directly(address, rig.port, 0), origin = accept_origin();
    dprintf(origin, "hello");
    expect(app, "hello");
    assert_int_equal(look_up_localhost(), address);
    close(connect_directly(inet_addr("198.19.255.253"), rig.port, EACCES));
}

static void a_name_may_be_looked_up_if_any_port_of_it_is_open(void **state)
{
    static const struct {
        const char *grant, *rules;
        bool resolves;
    } cases[] = {
        { "'network:host:localhost:5432'", "", true },
        { "'network:host:localhost:5432'", "{effect: deny, host: 'localhost:5432'}", false },
        { "'network:host:*:*'", "{effect: deny, host: localhost}", false },
        { "'network:host:*:*'", "{effect: deny, host: '*:80'}, {effect: deny, host: '*:443'}",
          true },
        { "'network:host:*:*'", "{effect: deny, host: '*'}, {effect: allow, host: '*:22'}", true },
        { "'network:host:*'", "{effect: deny, host: '*'}, {effect: allow, host: '*:22'}", false },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        set_policy(cases[i].grant, cases[i].rules);
        if ((look_up_localhost() != 0) != cases[i].resolves)
            fail_msg("%s with [%s]", cases[i].grant, cases[i].rules);
    }
}

static void the_name_server_hangs_up_on_a_wrong_token(void **state)
{
    AUTO_CLOSE int server = connect_to_name_server(TOKEN "?");

    (void)state;
    expect_end(server);
}

static void a_pool_gives_each_address_once_and_then_no_more(void **state)
{
    struct address first, second, again;
    struct range range;

    (void)state;
    assert_true(range_parse("10.0.0.0/30", &range));
    assert_true(address_pool_assign(rig.pool, &range, "a", &first));
    assert_true(address_pool_assign(rig.pool, &range, "b", &second));
    assert_false(address_pool_assign(rig.pool, &range, "c", &again));
    assert_true(address_pool_assign(rig.pool, &range, "a", &again));
    assert_memory_equal(&first, &again, sizeof(again));
    assert_string_equal(address_pool_name(rig.pool, &range, &second), "b");
    assert_null(address_pool_name(rig.pool, &range, &range.first));
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(a_refusal_leaves_the_connection_and_its_origin_usable),
        RIGGED(each_front_end_opens_the_same_tunnel),
        RIGGED(a_new_configuration_ends_only_what_it_takes_away),
        RIGGED(a_question_outlives_the_configuration_that_raised_it),
        RIGGED(a_client_that_leaves_withdraws_its_question),
        RIGGED(a_granted_name_gets_an_address_that_a_later_broker_still_knows),
        RIGGED(a_name_may_be_looked_up_if_any_port_of_it_is_open),
        RIGGED(the_name_server_hangs_up_on_a_wrong_token),
        RIGGED(a_pool_gives_each_address_once_and_then_no_more),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
