/* One HTTP/1 message at a time, through llhttp. Nothing is forwarded as it came: heads are written
 * anew from what was parsed and bodies are framed anew, so both ends see what we saw. */
#pragma once

#include <llhttp.h>

#include "policy/net/host.h"

#define HTTP_HEAD_MAX 65536

enum http_event {
    PARSED_PART,
    PARSED_HEAD,
    PARSED_END,
    PARSE_MALFORMED,
    PARSE_TOO_LARGE,
};

enum framing {
    FRAMING_NONE,
    FRAMING_LENGTH,
    FRAMING_CHUNKED,
    FRAMING_CLOSE,
};

struct header {
    struct text name, value;
};

struct http {
    llhttp_t parser;
    bool answers_head; /* set by the caller: this is a reply that has no body */

    struct text line; /* a request's target, or a reply's reason */
    struct header *headers;
    size_t header_count;
    enum framing framing;
    uint64_t length;
    bool keeps_alive, upgrades;

    /* The parser's own. */
    enum http_event event;
    bool has_head, in_value;
    size_t head_size;
    struct text *body;
};

void http_init(struct http *http, llhttp_type_t type); /* `http` is zeroed, or was used before. */
void http_free(struct http *http);

/* Consumes `input` up to the next event, adding decoded body bytes to `body`. */
enum http_event http_parse(struct http *http, struct text *input, struct text *body);

const char *http_method(const struct http *http);
const char *http_header(const struct http *http, const char *name); /* the first, or NULL */
size_t http_count_headers(const struct http *http, const char *name);

/* Servers that turn headers into variables read _ and other punctuation in a name as -. */
bool http_name_reads_as(const char *name, const char *lower_case);

/* Whether a header is about this one connection or about framing, and so is not passed on. */
bool http_is_hop_header(const struct http *http, const char *name);

void http_write_framing(struct text *out, enum framing framing, uint64_t length);
void http_write_body(struct text *out, enum framing framing, const struct text *body, bool is_last);

/* Splits "http[s]://host[:port][/path]". Returns NULL, or what is wrong with the URL. */
const char *http_parse_url(const char *url, struct host *host, bool *secure, struct text *target);
