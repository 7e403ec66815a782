/* HTTP/1 on the wire, through llhttp. Nothing is forwarded as it came: heads are written anew from
 * what was parsed and bodies are framed anew, so both ends see what we saw.
 */
#pragma once

#include <llhttp.h>

#include "init/broker/message.h"

enum http1_event {
    PARSED_PART,
    PARSED_HEAD,
    PARSED_END,
    PARSE_MALFORMED,
    PARSE_TOO_LARGE,
};

/* Reads one message. It owns no memory. */
struct http1 {
    llhttp_t parser; /* first, so that its callbacks can find the rest */
    enum http1_event event;
    struct message *message;
    size_t head_size;
    bool has_head, in_value, may_have_body;
    bool in_size_line, in_extension; /* of a chunk */
    bool keeps_alive, is_old;        /* HTTP/1.0 */
};

void http1_expect_request(struct http1 *http);
void http1_expect_reply(struct http1 *http, bool may_have_body);

/* Consumes `input` up to the next event. After the end or a fault, it repeats that event. */
enum http1_event http1_parse(struct http1 *http, struct text *input, struct message *message);

/* `prefix` goes before the target, and `authority` replaces any Host field. */
void http1_write_request(struct text *out, const struct head *head, const char *prefix,
                         const char *authority, bool closes);
void http1_write_reply(struct text *out, const struct head *head, enum framing framing,
                       bool closes);

/* Takes the body so far. Once it is whole, `framing` becomes FRAMING_NONE, which adds nothing. */
void http1_write_body(struct text *out, enum framing *framing, struct message *message);
