#include "init/broker/http.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#define HEADERS_MAX      512
#define TOKEN_CHARACTERS UPPERCASE LOWERCASE DIGITS "!#$%&'*+-.^_`|~"

static int on_line(llhttp_t *parser, const char *at, size_t length)
{
    text_add(&((struct http *)parser)->line, at, length);
    return 0;
}

/* Trailers come through here too, and are dropped. */
static int on_name(llhttp_t *parser, const char *at, size_t length)
{
    struct http *http = (struct http *)parser;

    if (http->has_head)
        return 0;
    if (http->header_count == 0 || http->in_value) {
        if (http->header_count == HEADERS_MAX) {
            http->event = PARSE_TOO_LARGE;
            return -1;
        }
        *APPEND(http->headers, http->header_count) = (struct header){ 0 };
    }
    http->in_value = false;
    text_add(&http->headers[http->header_count - 1].name, at, length);
    return 0;
}

static int on_name_complete(llhttp_t *parser)
{
    struct http *http = (struct http *)parser;
    bool had_name = http->header_count > 0 && !http->in_value;

    http->in_value = true;
    return http->has_head || had_name ? 0 : -1;
}

static int on_value(llhttp_t *parser, const char *at, size_t length)
{
    struct http *http = (struct http *)parser;

    if (!http->has_head && http->header_count > 0)
        text_add(&http->headers[http->header_count - 1].value, at, length);
    return 0;
}

static bool has_byte_up_to(const struct text *text, char highest, bool tab_allowed)
{
    for (size_t i = 0; i < text->length; i++) {
        char c = text->data[i];

        if (((uint8_t)c <= (uint8_t)highest || c == 0x7f) && !(c == '\t' && tab_allowed))
            return true;
    }
    return false;
}

/* llhttp is lenient in places; what it lets through must not reach another parser. */
static bool head_is_clean(struct http *http)
{
    bool is_request = http->parser.type == HTTP_REQUEST;

    if (http->parser.http_major != 1 ||
        has_byte_up_to(&http->line, is_request ? ' ' : 0x1f, !is_request))
        return false;
    for (struct header *header = http->headers; header < http->headers + http->header_count;
         header++) {
        while (header->value.length && strchr(" \t", header->value.data[header->value.length - 1]))
            text_cut(&header->value, header->value.length - 1);
        if (strspn(text_string(&header->name), TOKEN_CHARACTERS) != header->name.length ||
            header->name.length == 0 || has_byte_up_to(&header->value, 0x1f, true))
            return false;
    }
    const char *coding = http_header(http, "Transfer-Encoding");
    return !coding || (strcasecmp(coding, "chunked") == 0 && (http->parser.flags & F_CHUNKED) &&
                       http->parser.http_minor > 0 && !http_header(http, "Content-Length") &&
                       http_count_headers(http, "Transfer-Encoding") == 1);
}

static int on_head(llhttp_t *parser)
{
    struct http *http = (struct http *)parser;
    unsigned status = parser->status_code;
    bool is_request = parser->type == HTTP_REQUEST;

    if (!head_is_clean(http))
        return -1;
    http->has_head = true;
    http->upgrades = parser->upgrade;
    http->length = parser->content_length;
    if (!is_request && (http->answers_head || status < 200 || status == 204 || status == 304))
        http->framing = FRAMING_NONE;
    else if (parser->flags & (F_CHUNKED | F_CONTENT_LENGTH))
        http->framing = parser->flags & F_CHUNKED ? FRAMING_CHUNKED : FRAMING_LENGTH;
    else
        http->framing = is_request ? FRAMING_NONE : FRAMING_CLOSE;
    if (http->framing == FRAMING_NONE)
        parser->flags |= F_SKIPBODY;
    http->keeps_alive = llhttp_should_keep_alive(parser);
    http->event = PARSED_HEAD;
    return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *at, size_t length)
{
    text_add(((struct http *)parser)->body, at, length);
    return 0;
}

static int on_end(llhttp_t *parser)
{
    ((struct http *)parser)->event = PARSED_END;
    return HPE_PAUSED;
}

void http_free(struct http *http)
{
    for (size_t i = 0; i < http->header_count; i++) {
        text_free(&http->headers[i].name);
        text_free(&http->headers[i].value);
    }
    free(http->headers);
    text_free(&http->line);
    *http = (struct http){ 0 };
}

void http_init(struct http *http, llhttp_type_t type)
{
    static const llhttp_settings_t settings = {
        .on_url = on_line,
        .on_status = on_line,
        .on_header_field = on_name,
        .on_header_field_complete = on_name_complete,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
    };

    http_free(http);
    llhttp_init(&http->parser, type, &settings);
}

enum http_event http_parse(struct http *http, struct text *input, struct text *body)
{
    const char *start = text_string(input);
    bool in_head = !http->has_head;
    size_t used = in_head ? smaller(input->length, HTTP_HEAD_MAX - http->head_size) : input->length;

    if (http->event >= PARSED_END)
        return http->event;
    if (http->event == PARSED_HEAD)
        llhttp_resume(&http->parser);
    http->event = PARSED_PART;
    http->body = body;
    llhttp_errno_t error = llhttp_execute(&http->parser, start, used);
    if (error == HPE_PAUSED)
        used = (size_t)(llhttp_get_error_pos(&http->parser) - start);
    else if (error != HPE_OK && http->event != PARSE_TOO_LARGE)
        http->event = PARSE_MALFORMED;
    text_drop(input, used);
    http->head_size += in_head ? used : 0;
    if (http->event == PARSED_PART && !http->has_head && http->head_size == HTTP_HEAD_MAX)
        http->event = PARSE_TOO_LARGE;
    return http->event;
}

const char *http_method(const struct http *http)
{
    return llhttp_method_name(http->parser.method);
}

const char *http_header(const struct http *http, const char *name)
{
    for (size_t i = 0; i < http->header_count; i++)
        if (strcasecmp(text_string(&http->headers[i].name), name) == 0)
            return text_string(&http->headers[i].value);
    return NULL;
}

size_t http_count_headers(const struct http *http, const char *name)
{
    size_t count = 0;

    for (size_t i = 0; i < http->header_count; i++)
        count += strcasecmp(text_string(&http->headers[i].name), name) == 0;
    return count;
}

bool http_name_reads_as(const char *name, const char *lower_case)
{
    for (; *name; name++, lower_case++)
        if ((isalnum((uint8_t)*name) ? tolower((uint8_t)*name) : '-') != *lower_case)
            return false;
    return !*lower_case;
}

static bool list_has(const char *list, const char *word)
{
    size_t length = strlen(word);

    for (; list && *(list += strspn(list, ", \t")); list += strcspn(list, ", \t"))
        if (strcspn(list, ", \t") == length && strncasecmp(list, word, length) == 0)
            return true;
    return false;
}

bool http_is_hop_header(const struct http *http, const char *name)
{
    return list_has("Connection Keep-Alive Proxy-Authenticate Proxy-Authorization Proxy-Connection "
                    "TE Trailer Transfer-Encoding Upgrade Content-Length",
                    name) ||
           list_has(http_header(http, "Connection"), name);
}

void http_write_framing(struct text *out, enum framing framing, uint64_t length)
{
    if (framing == FRAMING_LENGTH)
        text_printf(out, "Content-Length: %" PRIu64 "\r\n", length);
    else if (framing == FRAMING_CHUNKED)
        text_puts(out, "Transfer-Encoding: chunked\r\n");
}

void http_write_body(struct text *out, enum framing framing, const struct text *body, bool is_last)
{
    bool chunked = framing == FRAMING_CHUNKED;

    if (chunked && body->length)
        text_printf(out, "%zx\r\n", body->length);
    text_add(out, body->data, body->length);
    if (chunked && body->length)
        text_puts(out, "\r\n");
    if (chunked && is_last)
        text_puts(out, "0\r\n\r\n");
}

const char *http_parse_url(const char *url, struct host *host, bool *secure, struct text *target)
{
    *secure = strncasecmp(url, "https://", 8) == 0;
    if (!*secure && strncasecmp(url, "http://", 7) != 0)
        return "is missing: a proxy request needs an absolute http:// or https:// URL";
    const char *authority = url + (*secure ? 8 : 7), *path = authority + strcspn(authority, "/?#");
    text_printf(target, "%s%.*s", *path == '/' ? "" : "/", (int)strcspn(path, "#"), path);
    return host_parse(host, authority, (size_t)(path - authority), *secure ? 443 : 80);
}
