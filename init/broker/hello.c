#include "init/broker/hello.h"

#define RECORD_HEADER     5
#define RECORD_FIRST      20 /* change_cipher_spec */
#define RECORD_HANDSHAKE  22
#define RECORD_LAST       24 /* heartbeat */
#define VERSION_MAJOR     3
#define VERSION_MAJOR_MAX 15 /* that a lenient server takes */
#define MESSAGE_HEADER    4
#define CLIENT_HELLO      1
#define SERVER_NAME       0
#define HELLO_MAX         32768

/* Reading past the end sets `overrun` and gives zeros, so it is checked once, at the end. */
struct reader {
    const uint8_t *at;
    size_t left;
    bool *overrun;
};

static struct reader take(struct reader *reader, size_t length)
{
    if (length > reader->left) {
        *reader->overrun = true;
        length = reader->left;
    }
    struct reader part = { reader->at, length, reader->overrun };
    reader->at += length;
    reader->left -= length;
    return part;
}

static size_t take_number(struct reader *reader, size_t size)
{
    struct reader bytes = take(reader, size);
    size_t number = 0;

    for (size_t i = 0; i < bytes.left; i++)
        number = number << 8 | bytes.at[i];
    return number;
}

static struct reader take_vector(struct reader *reader, size_t length_size)
{
    return take(reader, take_number(reader, length_size));
}

/* Servers differ on which of two names counts, so there must be just one. */
static enum hello find_name(struct reader body, struct host *name)
{
    unsigned names = 0;

    take(&body, 2 + 32);   /* version, random */
    take_vector(&body, 1); /* session id */
    take_vector(&body, 2); /* cipher suites */
    take_vector(&body, 1); /* compression methods */
    struct reader extensions = body.left ? take_vector(&body, 2) : body;
    while (extensions.left) {
        size_t type = take_number(&extensions, 2);
        struct reader data = take_vector(&extensions, 2);

        if (type != SERVER_NAME)
            continue;
        struct reader list = take_vector(&data, 2);
        size_t kind = take_number(&list, 1);
        struct reader text = take_vector(&list, 2);
        if (names++ || kind != 0 || list.left || data.left ||
            host_parse_name(name, (const char *)text.at, text.left))
            return HELLO_MALFORMED;
    }
    return *body.overrun || body.left ? HELLO_MALFORMED : names ? HELLO_NAMED : HELLO_UNNAMED;
}

static bool is_record_type(uint8_t byte)
{
    return byte >= RECORD_FIRST && byte <= RECORD_LAST;
}

/* The first record holds the start of a hello, or is too short to and has another after it. */
static bool is_shaped_like_tls(const uint8_t *record)
{
    const uint8_t *body = record + RECORD_HEADER;
    unsigned length = (unsigned)record[3] << 8 | record[4];

    if (length <= MESSAGE_HEADER)
        return is_record_type(body[length]);
    return body[0] == CLIENT_HELLO && body[MESSAGE_HEADER] == VERSION_MAJOR;
}

enum hello hello_parse(const uint8_t *bytes, size_t length, uint16_t port, struct host *name)
{
    AUTO_TEXT struct text message = { 0 };
    bool cut_short = false, overrun = false;
    struct reader records = { bytes, length, &cut_short };

    if (length == 0 || !is_record_type(bytes[0]))
        return length ? HELLO_NOT_TLS : HELLO_INCOMPLETE;

    /* Some servers take any record version, so on the TLS port the first byte decides. Elsewhere a
     * binary protocol may well start with it. */
    if (port != 443 && (length == 1 || bytes[1] != VERSION_MAJOR)) {
        if (length > 1 && bytes[1] > VERSION_MAJOR_MAX)
            return HELLO_NOT_TLS;
        if (length <= RECORD_HEADER + MESSAGE_HEADER)
            return HELLO_INCOMPLETE;
        if (!is_shaped_like_tls(bytes))
            return HELLO_NOT_TLS;
    }

    /* A hello may be split over any number of records. */
    while (records.left >= RECORD_HEADER && length <= 2 * (size_t)HELLO_MAX) {
        size_t type = take_number(&records, 1);

        take(&records, 2);
        struct reader fragment = take_vector(&records, 2);
        if (type != RECORD_HANDSHAKE || (fragment.left == 0 && !cut_short))
            return HELLO_MALFORMED;
        text_add(&message, fragment.at, fragment.left);
        if (message.length < MESSAGE_HEADER)
            continue;
        struct reader handshake = { (const uint8_t *)message.data, message.length, &overrun };
        type = take_number(&handshake, 1);
        size_t size = take_number(&handshake, 3);
        if (type != CLIENT_HELLO || size > HELLO_MAX)
            return HELLO_MALFORMED;
        if (size <= handshake.left) {
            enum hello hello = find_name(take(&handshake, size), name);

            name->port = port;
            return hello;
        }
    }
    return length > 2 * (size_t)HELLO_MAX ? HELLO_MALFORMED : HELLO_INCOMPLETE;
}
