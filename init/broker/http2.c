#include "init/broker/http2.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define FRAME_HEADER_SIZE 9
#define FIELD_OVERHEAD    32   /* in the size of a list of fields (RFC 9113, 6.5.2) */
#define UNSENT_FRAMES_MAX 8192 /* for a peer that provokes them and does not read */
#define BATCH_SIZE        (TLS_BATCH_MAX - 16384 - FRAME_HEADER_SIZE) /* One more frame still fits. */

static struct http2_stream *find(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static void add(struct http2 *http2, struct http2_stream *stream, int32_t id)
{
    stream->id = id;
    TAILQ_INSERT_TAIL(&http2->streams, stream, link);
    http2->stream_count++;
}

static int on_begin_fields(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    int32_t id = frame->hd.stream_id;

    if (!http2->open || frame->hd.type != NGHTTP2_HEADERS ||
        frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct http2_stream *stream = http2->open(http2);
    if (!stream)
        return nghttp2_submit_rst_stream(session, 0, id, NGHTTP2_REFUSED_STREAM);
    add(http2, stream, id);
    return nghttp2_session_set_stream_user_data(session, id, stream);
}

/* HTTP/1 has one Cookie field, and one Host where HTTP/2 may say the same twice. */
static void add_field(struct fields *fields, const char *name, const char *value)
{
    bool is_cookie = streq(name, "cookie"), is_host = streq(name, "host");

    EACH_FIELD (field, fields) {
        if (is_cookie && streq(field->name.data, name)) {
            text_printf(&field->value, "; %s", value);
            return;
        }
        if (is_host && streq(field->name.data, name) && strcasecmp(field->value.data, value) == 0)
            return;
    }
    fields_add(fields, name, value);
}

/* nghttp2 has checked each name and value, ended both with NUL, and refused repeated pseudo-fields.
 */
static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name_bytes,
                    size_t name_length, const uint8_t *value_bytes, size_t value_length,
                    uint8_t flags, void *context)
{
    const char *name = (const char *)name_bytes, *value = (const char *)value_bytes;
    struct http2_stream *stream = find(session, frame->hd.stream_id);

    (void)flags, (void)context;
    if (!stream || frame->hd.type != NGHTTP2_HEADERS)
        return 0;
    struct head *head = &stream->in->head;
    struct fields *fields = stream->has_head ? &stream->in->trailers : &head->fields;
    stream->head_size += name_length + value_length + FIELD_OVERHEAD;
    stream->is_too_large |= stream->head_size > HEAD_SIZE_MAX || fields->count == FIELDS_MAX;
    if (stream->is_too_large)
        return 0;
    if (streq(name, ":status") && value[0] == '0')
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (streq(name, ":method"))
        text_puts(&head->method, value);
    else if (streq(name, ":path"))
        text_puts(&head->target, value);
    else if (streq(name, ":status"))
        stream->status = (unsigned)strtoul(value, NULL, 10);
    else if (streq(name, ":authority"))
        add_field(fields, "host", value);
    else if (name[0] != ':')
        add_field(fields, name, value);
    return 0;
}

static enum framing framing_of(const struct http2_stream *stream, bool has_length, bool has_ended)
{
    unsigned status = stream->status;

    if (status && !reply_has_body(status, !head_has_method(&stream->out->head, "HEAD")))
        return FRAMING_NONE;
    if (has_length)
        return FRAMING_LENGTH;
    return has_ended && !status ? FRAMING_NONE : FRAMING_CHUNKED;
}

static void complete_head(struct http2_stream *stream, bool has_ended)
{
    struct head *head = &stream->in->head;
    const char *length = fields_find(&head->fields, "content-length");

    head->status = stream->status;
    head->framing = framing_of(stream, length, has_ended);
    head->length = length ? strtoull(length, NULL, 10) : 0;
    head_drop_hop_fields(head);
    if (head->status)
        text_puts(&head->reason, reason_for(head->status));
    stream->has_head = !stream->interim || head->status >= 200;
    if (stream->has_head)
        return;
    head_free(stream->interim); /* Of several that come at once, the last is the one that counts. */
    *stream->interim = *head;
    *head = (struct head){ 0 };
}

/* nghttp2 does not call this for an end that belies Content-Length. */
static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2_stream *stream = find(session, frame->hd.stream_id);
    bool has_ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

    (void)context;
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    stream->has_news = true;
    if (stream->is_too_large)
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && !stream->has_head)
        complete_head(stream, has_ended);
    stream->head_size = 0;
    if (has_ended)
        message_end(stream->in);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t length, void *context)
{
    struct http2_stream *stream = find(session, id);

    (void)flags, (void)context;
    if (stream && !stream->is_too_large) {
        text_add(&stream->in->body, bytes, length);
        stream->unacknowledged += length;
        stream->has_news = true;
    }
    return nghttp2_session_consume_connection(session, length);
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t error, void *context)
{
    struct http2_stream *stream = find(session, id);

    (void)context;
    if (stream) {
        stream->is_closed = stream->has_news = true;
        stream->error = error;
    }
    return 0;
}

/* The list points into the fields, and has room for the pseudo-fields that come first. */
struct field_list {
    nghttp2_nv items[FIELDS_MAX + 32];
    size_t count;
    char status[12], length[24];
};

static void list_add(struct field_list *list, const char *name, const char *value)
{
    if (list->count < COUNT_OF(list->items))
        list->items[list->count++] =
            (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0 };
}

static void list_add_head(struct field_list *list, const struct head *head)
{
    EACH_FIELD (field, &head->fields)
        if (head->status || strcasecmp(field->name.data, "Host") != 0)
            list_add(list, field->name.data, field->value.data);
    if (head->accepts_trailers)
        list_add(list, "te", "trailers");
    if (head->framing == FRAMING_LENGTH) {
        snprintf(list->length, sizeof(list->length), "%" PRIu64, head->length);
        list_add(list, "content-length", list->length);
    }
}

static int send_trailers(nghttp2_session *session, const struct http2_stream *stream)
{
    struct field_list list;

    list.count = 0;
    EACH_FIELD (field, &stream->out->trailers)
        list_add(&list, field->name.data, field->value.data);
    return nghttp2_submit_trailer(session, stream->id, list.items, list.count);
}

/* Says how much the next frame takes, which write_data() then copies. */
static nghttp2_ssize measure_data(nghttp2_session *session, int32_t id, uint8_t *unused,
                                  size_t room, uint32_t *flags, nghttp2_data_source *source,
                                  void *context)
{
    struct http2_stream *stream = find(session, id);

    (void)unused, (void)source, (void)context;
    if (!stream)
        return NGHTTP2_ERR_DEFERRED;
    const struct message *out = stream->out;
    size_t left = out->body.length - stream->sent;
    bool is_last = left <= room && out->ending == ENDING_CLEAN;
    stream->is_deferred = left == 0 && !is_last;
    if (stream->is_deferred)
        return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY | (is_last ? NGHTTP2_DATA_FLAG_EOF : 0);
    if (is_last && out->trailers.count) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (send_trailers(session, stream) < 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (nghttp2_ssize)smaller(left, room);
}

static int write_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                      size_t length, nghttp2_data_source *source, void *context)
{
    struct http2_stream *stream = find(session, frame->hd.stream_id);
    struct text *out = &((struct http2 *)context)->stream->out, *body = &stream->out->body;

    (void)source;
    text_add(out, header, FRAME_HEADER_SIZE);
    text_add(out, text_string(body) + stream->sent, length);
    stream->sent += length;
    if (stream->sent == body->length) {
        text_cut(body, 0);
        stream->sent = 0;
        stream->has_news = true;
    }
    return out->length < BATCH_SIZE ? 0 : NGHTTP2_ERR_PAUSE;
}

/* Every failure of nghttp2's own is for want of memory, and ends the connection. */
static void check(struct http2 *http2, int result)
{
    http2->has_failed |= nghttp2_is_fatal(result) != 0;
}

static int start_session(struct http2 *http2, nghttp2_session_callbacks *callbacks,
                         nghttp2_option *options)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_fields);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, write_data);
    nghttp2_option_set_no_auto_window_update(options, true);
    nghttp2_option_set_no_closed_streams(options, true);
    nghttp2_option_set_max_send_header_block_length(options, 2 * (size_t)HEAD_SIZE_MAX);
    nghttp2_option_set_stream_reset_rate_limit(options, UINT32_MAX,
                                               UINT32_MAX); /* The app has one. */
    if (http2->open)
        return nghttp2_session_server_new2(&http2->session, callbacks, http2, options);
    return nghttp2_session_client_new2(&http2->session, callbacks, http2, options);
}

void http2_init(struct http2 *http2, struct stream *stream)
{
    const nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP2_STREAMS_MAX },
        { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, http2->open ? HTTP2_WINDOW : HTTP2_FIRST_WINDOW },
        { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEAD_SIZE_MAX },
        { NGHTTP2_SETTINGS_ENABLE_PUSH, false },
    };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;

    http2->stream = stream;
    TAILQ_INIT(&http2->streams);
    if (nghttp2_session_callbacks_new(&callbacks) < 0 || nghttp2_option_new(&options) < 0 ||
        start_session(http2, callbacks, options) < 0)
        exit(EXIT_REFUSED); /* out of memory, as in xalloc() */
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    check(http2, nghttp2_submit_settings(http2->session, 0, settings, COUNT_OF(settings)));

    /* Only streams are held back, so that one which stalls cannot stall the rest. */
    check(http2, nghttp2_session_set_local_window_size(http2->session, 0, 0, INT32_MAX / 2));
}

void http2_free(struct http2 *http2)
{
    nghttp2_session_del(http2->session);
}

void http2_receive(struct http2 *http2)
{
    struct text *in = &http2->stream->in;

    if (in->length && !http2->has_failed)
        http2->has_failed =
            nghttp2_session_mem_recv2(http2->session, (uint8_t *)in->data, in->length) < 0;
    text_cut(in, 0);
    http2->has_failed |=
        nghttp2_session_get_outbound_queue_size(http2->session) > UNSENT_FRAMES_MAX;
}

bool http2_send(struct http2 *http2)
{
    struct text *out = &http2->stream->out;
    size_t before = out->length;
    nghttp2_ssize length = 1;
    const uint8_t *bytes;

    EACH_STREAM (stream, http2) {
        if (stream->is_deferred && (stream->out->body.length || stream->out->ending)) {
            stream->is_deferred = false;
            check(http2, nghttp2_session_resume_data(http2->session, stream->id));
        }
    }
    while (length > 0 && out->length < BATCH_SIZE && !http2->has_failed) {
        length = nghttp2_session_mem_send2(http2->session, &bytes);
        http2->has_failed = length < 0;
        if (length > 0)
            text_add(out, bytes, (size_t)length);
    }
    bool was_busy = out->length > before || before >= BATCH_SIZE;
    return stream_flush(http2->stream) && was_busy;
}

bool http2_is_over(struct http2 *http2)
{
    return http2->has_failed || http2->stream->ending || http2->stream->write_closed ||
           !(nghttp2_session_want_read(http2->session) ||
             nghttp2_session_want_write(http2->session));
}

/* gRPC tells an error from a reply by whether the head itself ends the stream. */
static const nghttp2_data_provider2 *provider_for(const struct message *out)
{
    static const nghttp2_data_provider2 provider = { .read_callback = measure_data };

    return out->ending == ENDING_CLEAN && !out->body.length && !out->trailers.count ? NULL
                                                                                    : &provider;
}

void http2_send_request(struct http2 *http2, struct http2_stream *stream, const char *authority)
{
    const struct head *head = &stream->out->head;
    struct field_list list;

    list.count = 0;
    list_add(&list, ":method", head->method.data);
    list_add(&list, ":scheme", "https");
    list_add(&list, ":authority", authority);
    list_add(&list, ":path", head->target.data);
    list_add_head(&list, head);
    add(http2, stream,
        nghttp2_submit_request2(http2->session, NULL, list.items, list.count,
                                head->framing == FRAMING_NONE ? NULL : provider_for(stream->out),
                                stream));
    stream->is_closed = stream->has_news = stream->id < 0;
}

void http2_send_reply(struct http2 *http2, struct http2_stream *stream, const struct head *head)
{
    struct field_list list;

    list.count = 0;
    snprintf(list.status, sizeof(list.status), "%u", head->status);
    list_add(&list, ":status", list.status);
    list_add_head(&list, head);
    if (head->status < 200)
        check(http2, nghttp2_submit_headers(http2->session, 0, stream->id, NULL, list.items,
                                            list.count, NULL));
    else
        check(http2, nghttp2_submit_response2(http2->session, stream->id, list.items, list.count,
                                              provider_for(stream->out)));
}

size_t http2_acknowledge(struct http2 *http2, struct http2_stream *stream)
{
    size_t length = stream->in->body.length ? 0 : stream->unacknowledged;

    if (length)
        check(http2, nghttp2_session_consume_stream(http2->session, stream->id, length));
    stream->unacknowledged -= length;
    return length;
}

void http2_remove(struct http2 *http2, struct http2_stream *stream, uint32_t error)
{
    if (!stream->is_closed) {
        nghttp2_session_set_stream_user_data(http2->session, stream->id, NULL);
        check(http2, nghttp2_submit_rst_stream(http2->session, 0, stream->id, error));
    }
    TAILQ_REMOVE(&http2->streams, stream, link);
    http2->stream_count--;
}
