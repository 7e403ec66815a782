#include "init/broker/http1.h"

#include <inttypes.h>
#include <strings.h>

#define TOKEN_CHARACTERS UPPERCASE LOWERCASE DIGITS "!#$%&'*+-.^_`|~"
#define HOP_FIELDS                                                                                 \
    "Connection Keep-Alive Proxy-Authenticate Proxy-Authorization Proxy-Connection TE Trailer "    \
    "Transfer-Encoding Upgrade Content-Length"

static struct head *head_of(llhttp_t *parser)
{
    return &((struct http1 *)parser)->message->head;
}

static int on_target(llhttp_t *parser, const char *at, size_t length)
{
    text_add(&head_of(parser)->target, at, length);
    return 0;
}

static int on_reason(llhttp_t *parser, const char *at, size_t length)
{
    text_add(&head_of(parser)->reason, at, length);
    return 0;
}

static int on_name(llhttp_t *parser, const char *at, size_t length)
{
    struct http1 *http = (struct http1 *)parser;
    struct fields *fields = &head_of(parser)->fields;

    if (http->has_head)
        return 0;
    if (fields->count == 0 || http->in_value) {
        if (fields->count == FIELDS_MAX) {
            http->event = PARSE_TOO_LARGE;
            return -1;
        }
        fields_add(fields, "", "");
    }
    http->in_value = false;
    text_add(&fields->items[fields->count - 1].name, at, length);
    return 0;
}

static int on_name_complete(llhttp_t *parser)
{
    struct http1 *http = (struct http1 *)parser;
    bool had_name = head_of(parser)->fields.count > 0 && !http->in_value;

    http->in_value = true;
    return http->has_head || had_name ? 0 : -1;
}

static int on_value(llhttp_t *parser, const char *at, size_t length)
{
    struct fields *fields = &head_of(parser)->fields;

    if (!((struct http1 *)parser)->has_head && fields->count > 0)
        text_add(&fields->items[fields->count - 1].value, at, length);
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
static bool head_is_clean(const llhttp_t *parser, const struct head *head)
{
    const char *coding = fields_find(&head->fields, "Transfer-Encoding");

    if (parser->http_major != 1 || has_byte_up_to(&head->target, ' ', false) ||
        has_byte_up_to(&head->reason, 0x1f, true))
        return false;
    EACH_FIELD (field, &head->fields)
        if (strspn(field->name.data, TOKEN_CHARACTERS) != field->name.length ||
            field->name.length == 0 || has_byte_up_to(&field->value, 0x1f, true))
            return false;
    return !coding || (strcasecmp(coding, "chunked") == 0 && (parser->flags & F_CHUNKED) &&
                       parser->http_minor > 0 && !fields_find(&head->fields, "Content-Length") &&
                       fields_count(&head->fields, "Transfer-Encoding") == 1);
}

static bool is_listed(const char *word, const void *words)
{
    size_t length = strlen(word);

    for (const char *at = words; *(at += strspn(at, ", \t")); at += strcspn(at, ", \t"))
        if (strcspn(at, ", \t") == length && strncasecmp(at, word, length) == 0)
            return true;
    return false;
}

/* A reply with no body may still state the length of the one that it stands for. */
static void drop_hop_fields(struct head *head)
{
    const char *named = fields_find(&head->fields, "Connection"),
               *length = fields_find(&head->fields, "Content-Length");
    bool keeps_length = length && head->status >= 200 && head->framing == FRAMING_NONE;
    AUTO_FREE char *stated = keeps_length ? xstrdup(length) : NULL;
    AUTO_FREE char *hop = xformat(HOP_FIELDS " %s", named ? named : "");

    fields_remove(&head->fields, is_listed, hop);
    if (stated)
        fields_add(&head->fields, "Content-Length", stated);
}

static enum framing framing_of(const struct http1 *http)
{
    const llhttp_t *parser = &http->parser;
    bool is_reply = parser->type == HTTP_RESPONSE;
    unsigned status = parser->status_code;

    if (is_reply && (!http->may_have_body || status < 200 || status == 204 || status == 304))
        return FRAMING_NONE;
    if (parser->flags & (F_CHUNKED | F_CONTENT_LENGTH))
        return parser->flags & F_CHUNKED ? FRAMING_CHUNKED : FRAMING_LENGTH;
    return is_reply ? FRAMING_CLOSE : FRAMING_NONE;
}

static int on_head(llhttp_t *parser)
{
    struct http1 *http = (struct http1 *)parser;
    struct head *head = head_of(parser);

    EACH_FIELD (field, &head->fields)
        while (field->value.length && strchr(" \t", field->value.data[field->value.length - 1]))
            text_cut(&field->value, field->value.length - 1);
    if (!head_is_clean(parser, head) ||
        (parser->type == HTTP_RESPONSE && parser->status_code < 100))
        return -1;
    if (parser->type == HTTP_REQUEST)
        text_puts(&head->method, llhttp_method_name(parser->method));
    head->status = parser->status_code;
    head->framing = framing_of(http);
    head->length = parser->content_length;
    const char *upgrade = fields_find(&head->fields, "Upgrade");
    if (upgrade && (parser->upgrade || head->status == 101))
        text_puts(&head->upgrade, upgrade);
    drop_hop_fields(head);

    if (head->framing == FRAMING_NONE)
        parser->flags |= F_SKIPBODY;
    http->has_head = true;
    http->is_old = parser->http_minor == 0;
    http->keeps_alive = llhttp_should_keep_alive(parser);
    http->event = PARSED_HEAD;
    return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *at, size_t length)
{
    text_add(&((struct http1 *)parser)->message->body, at, length);
    return 0;
}

static int on_end(llhttp_t *parser)
{
    struct http1 *http = (struct http1 *)parser;

    http->event = PARSED_END;
    http->message->ending = ENDING_CLEAN;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_url = on_target,
    .on_status = on_reason,
    .on_header_field = on_name,
    .on_header_field_complete = on_name_complete,
    .on_header_value = on_value,
    .on_headers_complete = on_head,
    .on_body = on_body,
    .on_message_complete = on_end,
};

void http1_expect_request(struct http1 *http)
{
    *http = (struct http1){ 0 };
    llhttp_init(&http->parser, HTTP_REQUEST, &settings);
}

void http1_expect_reply(struct http1 *http, bool may_have_body)
{
    *http = (struct http1){ .may_have_body = may_have_body };
    llhttp_init(&http->parser, HTTP_RESPONSE, &settings);
}

enum http1_event http1_parse(struct http1 *http, struct text *input, struct message *message)
{
    const char *start = text_string(input);
    bool in_head = !http->has_head;
    size_t used = in_head ? smaller(input->length, HEAD_SIZE_MAX - http->head_size) : input->length;

    if (http->event == PARSED_HEAD)
        llhttp_resume(&http->parser);
    else if (http->event != PARSED_PART)
        return http->event;
    http->event = PARSED_PART;
    http->message = message;
    llhttp_errno_t error = llhttp_execute(&http->parser, start, used);
    if (error == HPE_PAUSED)
        used = (size_t)(llhttp_get_error_pos(&http->parser) - start);
    else if (error != HPE_OK && http->event != PARSE_TOO_LARGE)
        http->event = PARSE_MALFORMED;
    text_drop(input, used);
    http->head_size += in_head ? used : 0;
    if (http->event == PARSED_PART && !http->has_head && http->head_size == HEAD_SIZE_MAX)
        http->event = PARSE_TOO_LARGE;
    return http->event;
}

static void write_fields(struct text *out, const struct head *head, enum framing framing,
                         bool closes)
{
    EACH_FIELD (field, &head->fields)
        if (head->status || strcasecmp(field->name.data, "Host") != 0)
            text_printf(out, "%s: %s\r\n", field->name.data, field->value.data);
    if (head->upgrade.length || head->status == 101)
        text_printf(out, "Connection: Upgrade\r\nUpgrade: %s\r\n", text_string(&head->upgrade));
    if (framing == FRAMING_LENGTH)
        text_printf(out, "Content-Length: %" PRIu64 "\r\n", head->length);
    else if (framing == FRAMING_CHUNKED)
        text_puts(out, "Transfer-Encoding: chunked\r\n");
    text_puts(out, closes ? "Connection: close\r\n\r\n" : "\r\n");
}

void http1_write_request(struct text *out, const struct head *head, const char *prefix,
                         const char *authority, bool closes)
{
    text_printf(out, "%s %s%s HTTP/1.1\r\nHost: %s\r\n", head->method.data, prefix,
                text_string(&head->target), authority);
    write_fields(out, head, head->framing, closes);
}

void http1_write_reply(struct text *out, const struct head *head, enum framing framing, bool closes)
{
    text_printf(out, "HTTP/1.1 %03u %s\r\n", head->status, text_string(&head->reason));
    write_fields(out, head, framing, closes);
}

void http1_write_body(struct text *out, enum framing *framing, struct message *message)
{
    struct text *body = &message->body;
    bool is_chunk = *framing == FRAMING_CHUNKED && body->length;

    if (is_chunk)
        text_printf(out, "%zx\r\n", body->length);
    text_add(out, body->data, body->length);
    if (is_chunk)
        text_puts(out, "\r\n");
    text_cut(body, 0);
    if (message->ending != ENDING_CLEAN)
        return;
    if (*framing == FRAMING_CHUNKED)
        text_puts(out, "0\r\n\r\n");
    *framing = FRAMING_NONE;
}
