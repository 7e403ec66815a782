/* Both ends of TLS over small socket buffers, so that reads and writes are cut short anywhere. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "init/broker/authority.h"
#include "init/broker/tls.h"
#include "policy/net/certificate.h"
#include "policy/util/file.h"
#include "tests/unit/unit.h"

#define AUTO_PAIR  CLEANUP(close_pair)
#define STREAM_MAX 3000000

struct pair {
    int fds[2];
    struct tls *client, *server;
};

/* One direction of a pair. */
struct flow {
    struct tls *from, *to;
    size_t offered, sent, received;
};

static const struct host host = { .name = "a.test" };

static int trust_a_new_authority(void **state)
{
    AUTO_FREE char *key = NULL, *pem = NULL;
    AUTO_CLOSE int fd = memfd_create("roots", 0);
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", fd);

    (void)state;
    if (!authority_create(&key, &pem) || fd_write_all(fd, pem, strlen(pem)) < 0)
        return -1;
    authority_adopt(key);
    roots_open(path, NULL);
    return 0;
}

static void close_pair(struct pair *pair)
{
    tls_destroy(pair->client);
    tls_destroy(pair->server);
    close_fd(&pair->fds[0]);
    close_fd(&pair->fds[1]);
}

static struct pair open_pair(bool client_offers_h2, bool server_offers_h2)
{
    struct pair pair;
    int waiting = 2;

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair.fds), 0);
    for (size_t i = 0; i < 2; i++)
        setsockopt(pair.fds[i], SOL_SOCKET, SO_SNDBUF, &(int){ 20000 }, sizeof(int));
    pair.client = tls_as_client(pair.fds[0], &host, ROOTS_SYSTEM);
    pair.server = tls_as_server(pair.fds[1], &host, &(struct text){ 0 });
    if (client_offers_h2)
        tls_offer_h2(pair.client);
    if (server_offers_h2)
        tls_offer_h2(pair.server);
    for (int round = 0; round < 5 && waiting; round++)
        waiting = (tls_handshake(pair.client) != 0) + (tls_handshake(pair.server) != 0);
    assert_int_equal(waiting, 0);
    return pair;
}

static void h2_is_chosen_only_if_both_ends_offer_it(void **state)
{
    (void)state;
    for (int offers = 0; offers < 4; offers++) {
        AUTO_PAIR struct pair pair = open_pair(offers & 1, offers & 2);

        assert_int_equal(tls_chose_h2(pair.client), offers == 3);
        assert_int_equal(tls_chose_h2(pair.server), offers == 3);
    }
}

/* From 1 byte to two batches, with small sizes as likely as large ones. */
static size_t any_size(void)
{
    static uint64_t seed;

    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return 1 + (seed >> 20) % (2 * TLS_BATCH_MAX >> (seed >> 60));
}

static void advance(struct flow *flow, const uint8_t *stream)
{
    static uint8_t piece[2 * TLS_BATCH_MAX];

    if (any_size() % 2) {
        tls_trim(flow->from);
        tls_trim(flow->to);
    }
    flow->offered = smaller(STREAM_MAX, flow->offered + any_size());
    if (flow->sent < flow->offered) {
        ssize_t n = tls_write(flow->from, stream + flow->sent, flow->offered - flow->sent);

        assert_true(n > 0 || n == -EAGAIN);
        assert_int_equal(tls_wants_write(flow->from), n == -EAGAIN);
        flow->sent += n > 0 ? (size_t)n : 0;
        flow->offered = n > 0 ? flow->sent : flow->offered;
    }
    ssize_t n = tls_read(flow->to, piece, any_size());
    if (n == -EAGAIN) {
        assert_false(tls_has_buffered(flow->to));
        return;
    }
    assert_in_range(n, 1, STREAM_MAX - flow->received);
    assert_memory_equal(piece, stream + flow->received, (size_t)n);
    flow->received += (size_t)n;
}

static void connections_that_take_turns_keep_their_own_bytes(void **state)
{
    AUTO_PAIR struct pair a = open_pair(false, false), b = open_pair(false, false);
    struct flow flows[] = { { .from = a.client, .to = a.server },
                            { .from = b.client, .to = b.server },
                            { .from = a.server, .to = a.client },
                            { .from = b.server, .to = b.client } };
    AUTO_FREE uint8_t *stream = xalloc(STREAM_MAX + COUNT_OF(flows));

    (void)state;
    for (size_t i = 0; i < STREAM_MAX; i++)
        stream[i] = (uint8_t)any_size();
    for (int round = 0; round < 3000; round++)
        for (size_t i = 0; i < COUNT_OF(flows); i++)
            advance(&flows[i], stream + i);
    for (size_t i = 0; i < COUNT_OF(flows); i++)
        assert_int_equal(flows[i].received, STREAM_MAX);
}

static void an_idle_connection_can_be_trimmed(void **state)
{
    AUTO_PAIR struct pair pair = open_pair(false, false);
    size_t before = tls_memory(pair.client);

    (void)state;
    tls_trim(pair.client);
    assert_in_range(tls_memory(pair.client), 1, before - 32768);
    assert_int_equal(tls_write(pair.client, "word", 4), 4);
    assert_int_equal(tls_memory(pair.client), before);
}

static void assert_reads_a_word_then(struct tls *tls, ssize_t ending, bool came_together)
{
    char piece[1000];

    assert_int_equal(tls_read(tls, piece, sizeof(piece)), 4);
    assert_memory_equal(piece, "word", 4);
    assert_int_equal(tls_has_buffered(tls), came_together);
    assert_int_equal(tls_read(tls, piece, sizeof(piece)), ending);
    assert_false(tls_has_buffered(tls));
    assert_int_equal(tls_read(tls, piece, sizeof(piece)), ending);
}

static void data_comes_before_any_ending_and_the_endings_differ(void **state)
{
    static const char forged[] = "\x17\x03\x03\x00\x14"
                                 "twenty bytes of junk";
    AUTO_PAIR struct pair clean = open_pair(false, false), cut = open_pair(false, false),
                          broken = open_pair(false, false);
    AUTO_TEXT struct text cause = { 0 };

    (void)state;
    assert_int_equal(tls_write(clean.client, "word", 4), 4);
    assert_int_equal(tls_close_notify(clean.client), 0);
    assert_reads_a_word_then(clean.server, 0, true);
    assert_int_equal(tls_write(clean.server, "word", 4), 4);
    assert_int_equal(tls_close_notify(clean.server), 0);
    assert_reads_a_word_then(clean.client, 0, true);

    assert_int_equal(tls_write(cut.client, "word", 4), 4);
    close_fd(&cut.fds[0]);
    assert_reads_a_word_then(cut.server, -ENODATA, false);
    assert_int_equal(tls_write(cut.server, "word", 4), -EPROTO);

    assert_int_equal(tls_write(broken.client, "word", 4), 4);
    assert_int_equal(fd_write_all(broken.fds[0], forged, sizeof(forged) - 1), 0);
    assert_reads_a_word_then(broken.server, -EPROTO, true);
    tls_explain(&cause, broken.server);
    assert_non_null(strstr(cause.data, "bad record mac"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(h2_is_chosen_only_if_both_ends_offer_it),
        cmocka_unit_test(connections_that_take_turns_keep_their_own_bytes),
        cmocka_unit_test(an_idle_connection_can_be_trimmed),
        cmocka_unit_test(data_comes_before_any_ending_and_the_endings_differ),
    };

    return cmocka_run_group_tests(tests, trust_a_new_authority, NULL);
}
