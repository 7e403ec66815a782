#include "init/broker/http1.h"

#include <inttypes.h>
#include <strings.h>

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

static struct fields *fields_of(struct http1 *http)
{
    return http->has_head ? &http->message->trailers : &http->message->head.fields;
}

static int add_to_field(struct http1 *http, struct text *part, const char *at, size_t length)
{
    text_add(part, at, length);
    http->head_size += http->has_head ? length : 0;
    if (http->head_size <= 2 * (size_t)HEAD_SIZE_MAX && fields_of(http)->count <= FIELDS_MAX)
        return 0;
    http->event = PARSE_TOO_LARGE;
    return -1;
}

static int on_name(llhttp_t *parser, const char *at, size_t length)
{
    struct http1 *http = (struct http1 *)parser;
    struct fields *fields = fields_of(http);

    if (fields->count == 0 || http->in_value)
        fields_add(fields, "", "");
    http->in_value = false;
    return add_to_field(http, &fields->items[fields->count - 1].name, at, length);
}

static int on_name_complete(llhttp_t *parser)
{
    struct http1 *http = (struct http1 *)parser;
    bool had_name = fields_of(http)->count > 0 && !http->in_value;

    http->in_value = true;
    return had_name ? 0 : -1;
}

static int on_value(llhttp_t *parser, const char *at, size_t length)
{
    struct http1 *http = (struct http1 *)parser;
    struct fields *fields = fields_of(http);

    return add_to_field(http, &fields->items[fields->count - 1].value, at, length);
}

static int on_value_complete(llhttp_t *parser)
{
    struct fields *fields = fields_of((struct http1 *)parser);
    struct text *value = &fields->items[fields->count - 1].value;

    while (value->length && strchr(" \t", value->data[value->length - 1]))
        text_cut(value, value->length - 1);
    return 0;
}

/* llhttp is lenient in places; what it lets through must not reach another parser. */
static bool is_well_framed(const llhttp_t *parser, const struct fields *fields)
{
    const char *coding = fields_find(fields, "Transfer-Encoding");

    if (parser->http_major != 1 || (parser->type == HTTP_RESPONSE && parser->status_code < 100))
        return false;
    return !coding || (strcasecmp(coding, "chunked") == 0 && (parser->flags & F_CHUNKED) &&
                       parser->http_minor > 0 && !fields_find(fields, "Content-Length") &&
                       fields_count(fields, "Transfer-Encoding") == 1);
}

static enum framing framing_of(const struct http1 *http)
{
    const llhttp_t *parser = &http->parser;
    bool is_reply = parser->type == HTTP_RESPONSE;

    if (is_reply && !reply_has_body(parser->status_code, http->may_have_body))
        return FRAMING_NONE;
    if (parser->flags & (F_CHUNKED | F_CONTENT_LENGTH))
        return parser->flags & F_CHUNKED ? FRAMING_CHUNKED : FRAMING_LENGTH;
    return is_reply ? FRAMING_CLOSE : FRAMING_NONE;
}

static int on_head(llhttp_t *parser)
{
    struct http1 *http = (struct http1 *)parser;
    struct head *head = head_of(parser);

    if (!head_is_clean(head) || !is_well_framed(parser, &head->fields))
        return -1;
    if (parser->type == HTTP_REQUEST)
        text_puts(&head->method, llhttp_method_name(parser->method));
    head->status = parser->status_code;
    head->framing = framing_of(http);
    head->length = parser->content_length;
    const char *upgrade = fields_find(&head->fields, "Upgrade");
    if (upgrade && (parser->upgrade || head->status == 101))
        text_puts(&head->upgrade, upgrade);
    head_drop_hop_fields(head);

    if (head->framing == FRAMING_NONE)
        parser->flags |= F_SKIPBODY;
    http->has_head = true;
    http->in_size_line = head->framing == FRAMING_CHUNKED;
    http->is_old = parser->http_minor == 0;
    http->keeps_alive = llhttp_should_keep_alive(parser);
    http->event = PARSED_HEAD;
    return HPE_PAUSED;
}

static int on_chunk_size(llhttp_t *parser)
{
    ((struct http1 *)parser)->in_size_line = false;
    return 0;
}

static int on_chunk_end(llhttp_t *parser)
{
    ((struct http1 *)parser)->in_size_line = true;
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
    message_end(http->message);
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_url = on_target,
    .on_status = on_reason,
    .on_header_field = on_name,
    .on_header_field_complete = on_name_complete,
    .on_header_value = on_value,
    .on_header_value_complete = on_value_complete,
    .on_chunk_header = on_chunk_size,
    .on_chunk_complete = on_chunk_end,
    .on_headers_complete = on_head,
    .on_body = on_body,
    .on_message_complete = on_end,
};

void http1_expect_request(struct http1 *http)
{
    *http = (struct http1){ 0 };
    llhttp_init(&http->parser, HTTP_REQUEST, &settings);
    llhttp_set_lenient_spaces_after_chunk_size(&http->parser, true);
}

void http1_expect_reply(struct http1 *http, bool may_have_body)
{
    *http = (struct http1){ .may_have_body = may_have_body };
    llhttp_init(&http->parser, HTTP_RESPONSE, &settings);
    llhttp_set_lenient_spaces_after_chunk_size(&http->parser, true);
}

/* Returns how many of the bytes llhttp took before it paused. */
static size_t execute(struct http1 *http, const char *bytes, size_t length)
{
    llhttp_resume(&http->parser);
    llhttp_errno_t error = llhttp_execute(&http->parser, bytes, length);

    if (error == HPE_PAUSED)
        return (size_t)(llhttp_get_error_pos(&http->parser) - bytes);
    if (error != HPE_OK && http->event != PARSE_TOO_LARGE)
        http->event = PARSE_MALFORMED;
    return length;
}

/* llhttp refuses the spaces that a chunk's extensions may have. We pass on none, so it sees none.
 */
static size_t take_size_line(struct http1 *http, const char *bytes, size_t length)
{
    size_t count = 0;

    while (count < length && bytes[count] != '\r' && bytes[count] != '\n' &&
           (http->in_extension || bytes[count] != ';'))
        count++;
    if (http->in_extension) {
        http->in_extension = count == length;
        return count;
    }
    bool has_extension = count < length && bytes[count] == ';';
    size_t used = execute(http, bytes, has_extension ? count : smaller(count + 1, length));
    http->in_extension = has_extension && used == count;
    return used;
}

enum http1_event http1_parse(struct http1 *http, struct text *input, struct message *message)
{
    bool in_head = !http->has_head;
    size_t most = in_head ? smaller(input->length, HEAD_SIZE_MAX - http->head_size) : input->length;
    size_t used = 0;

    if (http->event != PARSED_PART && http->event != PARSED_HEAD)
        return http->event;
    http->event = PARSED_PART;
    http->message = message;
    do {
        const char *bytes = text_string(input) + used;

        used += http->in_size_line ? take_size_line(http, bytes, most - used)
                                   : execute(http, bytes, most - used);
    } while (http->event == PARSED_PART &&
             (used < most || llhttp_get_errno(&http->parser) == HPE_PAUSED));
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
    buffer_move(out, body);
    if (is_chunk)
        text_puts(out, "\r\n");
    if (message->ending != ENDING_CLEAN)
        return;
    if (*framing == FRAMING_CHUNKED) {
        text_puts(out, "0\r\n");
        EACH_FIELD (field, &message->trailers)
            text_printf(out, "%s: %s\r\n", field->name.data, field->value.data);
        text_puts(out, "\r\n");
    }
    *framing = FRAMING_NONE;
}
