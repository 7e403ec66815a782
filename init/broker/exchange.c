#include <strings.h>

#include "init/broker/broker.h"
#include "policy/decide.h"
#include "policy/util/base64.h"

#define BASIC "Basic "

/* Returns how many times `from` was there. `to` has the same length. */
static size_t replace_all(struct text *text, const char *from, const char *to)
{
    size_t length = strlen(from), count = 0;

    for (char *at = text->data;
         at && (at = memmem(at, (size_t)(text->data + text->length - at), from, length));
         at += length) {
        memcpy(at, to, length); /* NOLINT(bugprone-not-null-terminated-result) */
        count++;
    }
    return count;
}

/* Real values go only to their own hosts, and only over TLS that was verified. */
static bool swap_in(const struct session *session, struct text *value)
{
    const struct caller *caller = session->caller;
    size_t swapped = 0;

    for (size_t i = 0; i < caller->values.count && session->origin.tls; i++)
        if (credential_is_for(&caller->policy->sandbox.credentials[i], &session->host))
            swapped += replace_all(value, caller->stand_ins.items[i], caller->values.items[i]);
    return swapped > 0;
}

/* git sends a token as the password of Basic authentication. */
static void swap_in_basic(const struct session *session, struct text *value)
{
    AUTO_TEXT struct text plain = { 0 }, before = { 0 }, after = { 0 };

    if (strncasecmp(text_string(value), BASIC, strlen(BASIC)) != 0 ||
        !base64_decode(&plain, value->data + strlen(BASIC)))
        return;
    base64_encode(&before, &plain);
    if (!swap_in(session, &plain))
        return;
    base64_encode(&after, &plain);
    mask_add(&session->exchange->mask, after.data, before.data);
    text_cut(value, strlen(BASIC));
    text_puts(value, after.data);
}

static void prepare_mask(const struct session *session, const struct upstream *upstream)
{
    const struct caller *caller = session->caller;
    struct mask *mask = &session->exchange->mask;

    for (size_t i = 0; i < caller->values.count; i++)
        if (credential_is_for(&caller->policy->sandbox.credentials[i], &session->host))
            mask_add(mask, caller->values.items[i], caller->stand_ins.items[i]);

    /* A proxy's error page may quote the request. */
    if (upstream && upstream->credentials) {
        AUTO_FREE char *blank = xstrdup(upstream->credentials);

        mask_add(mask, upstream->credentials, memset(blank, '*', strlen(blank)));
    }
}

/* Many servers expect no body with other methods, and would read one as the next request. */
static bool must_be_last_request(const struct session *session)
{
    const struct http *request = &session->exchange->request;
    uint8_t method = request->parser.method;

    return (request->framing == FRAMING_CHUNKED || request->length > 0) && method != HTTP_POST &&
           method != HTTP_PUT && method != HTTP_PATCH &&
           host_is_inspected(policy_of(session), &session->host);
}

/* On an inspected host, any other protocol would carry requests that no rule sees. */
static const char *upgrade_to_offer(const struct session *session)
{
    const struct http *request = &session->exchange->request;
    const char *protocol = request->upgrades ? http_header(request, "Upgrade") : NULL;

    if (protocol && strcasecmp(protocol, "websocket") != 0 &&
        host_is_inspected(policy_of(session), &session->host))
        return NULL;
    return protocol;
}

static void write_request_head(struct session *session, const struct upstream *upstream)
{
    struct exchange *exchange = session->exchange;
    struct http *request = &exchange->request;
    bool masks = host_takes_credentials(policy_of(session), &session->host);
    bool is_last = must_be_last_request(session);
    const char *upgrade = is_last ? NULL : upgrade_to_offer(session);
    AUTO_TEXT struct text authority = { 0 };
    struct text *out = &session->origin.out;

    host_format(&authority, &session->host, exchange->secure ? 443 : 80);
    text_printf(out, "%s %s%s%s HTTP/1.1\r\nHost: %s\r\n", http_method(request),
                upstream ? "http://" : "", upstream ? authority.data : "", exchange->target.data,
                authority.data);
    for (struct header *header = request->headers;
         header < request->headers + request->header_count; header++) {
        const char *name = header->name.data;

        /* What is compressed cannot be masked. */
        if (http_is_hop_header(request, name) || strcasecmp(name, "Host") == 0 ||
            (masks && (http_name_reads_as(name, "accept-encoding") ||
                       http_name_reads_as(name, "sec-websocket-extensions"))))
            continue;
        if (masks && !swap_in(session, &header->value))
            swap_in_basic(session, &header->value);
        text_printf(out, "%s: %s\r\n", name, text_string(&header->value));
    }
    if (masks)
        text_puts(out, "Accept-Encoding: identity\r\n");
    if (is_last)
        text_puts(out, "Connection: close\r\n");
    if (upgrade)
        text_printf(out, "Connection: Upgrade\r\nUpgrade: %s\r\n", upgrade);
    if (upstream && upstream->credentials)
        text_printf(out, "Proxy-Authorization: Basic %s\r\n", upstream->credentials);
    http_write_framing(out, request->framing, request->length);
    text_puts(out, "\r\n");
    exchange->offers_upgrade = upgrade;
}

static void await_response(struct exchange *exchange)
{
    http_init(&exchange->response, HTTP_RESPONSE);
    exchange->response.answers_head = exchange->request.parser.method == HTTP_HEAD;
}

void exchange_begin(struct session *session)
{
    const struct route *route = session->origin_route;
    const struct upstream *upstream = route->tunnels ? NULL : route->upstream;

    prepare_mask(session, upstream);
    write_request_head(session, upstream);
    await_response(session->exchange);
    session_enter(session, PHASE_EXCHANGE);
}

/* A reply that has begun cannot be taken back, so it is cut off in a way that shows. */
static void fail(struct session *session, unsigned status, const char *cause)
{
    if (session->exchange->response_started) {
        session_abort(session);
        return;
    }
    socket_set_abortive(session->origin.io.fd, true);
    session_drop_origin(session);
    reply_refusal(session, status, "%s: %s", session->host.name, cause);
}

static void forward_request(struct session *session)
{
    static struct text body;
    struct exchange *exchange = session->exchange;

    text_cut(&body, 0);
    enum http_event event = http_parse(&exchange->request, &session->client.in, &body);
    exchange->request_done = event == PARSED_END;
    if (event > PARSED_END)
        fail(session, 400, "the request's body is malformed");
    else
        http_write_body(&session->origin.out, exchange->request.framing, &body,
                        exchange->request_done);
}

static void write_response_head(struct session *session)
{
    struct exchange *exchange = session->exchange;
    const struct http *response = &exchange->response;
    unsigned status = response->parser.status_code;
    const char *length = http_header(response, "Content-Length"),
               *upgrade = http_header(response, "Upgrade");
    AUTO_TEXT struct text head = { 0 };

    text_printf(&head, "HTTP/1.1 %03u %s\r\n", status, text_string(&response->line));
    for (const struct header *header = response->headers;
         header < response->headers + response->header_count; header++)
        if (!http_is_hop_header(response, header->name.data))
            text_printf(&head, "%s: %s\r\n", header->name.data, text_string(&header->value));
    if (status == 101)
        text_printf(&head, "Connection: Upgrade\r\nUpgrade: %s\r\n", upgrade ? upgrade : "");
    if (status >= 200) {
        http_write_framing(&head, exchange->reply_framing, response->length);
        if (exchange->reply_framing == FRAMING_NONE && length)
            text_printf(&head, "Content-Length: %s\r\n", length);
        text_puts(&head, exchange->closes ? "Connection: close\r\n" : "");
    }
    text_puts(&head, "\r\n");
    mask_apply(&exchange->mask, &head, true);
    text_add(&session->client.out, head.data, head.length);
}

static void begin_response(struct session *session)
{
    struct exchange *exchange = session->exchange;
    const struct http *request = &exchange->request, *response = &exchange->response;
    bool is_old_client = request->parser.http_minor == 0;
    unsigned status = response->parser.status_code;

    if (status == 101 && !exchange->offers_upgrade) {
        fail(session, 502, "it switched protocols unasked");
        return;
    }
    exchange->response_started = status >= 200 || status == 101;
    exchange->reply_framing =
        is_old_client && response->framing == FRAMING_CHUNKED ? FRAMING_CLOSE : response->framing;
    exchange->closes = is_old_client || !request->keeps_alive || !exchange->request_done ||
                       exchange->reply_framing == FRAMING_CLOSE;

    /* Here a plain close means "complete", so even our own death must not look like one. */
    if (exchange->reply_framing == FRAMING_CLOSE)
        socket_set_abortive(session->client.io.fd, true);
    if (exchange->response_started || !is_old_client)
        write_response_head(session);
}

/* Returns whether the end of the origin's input is the proper end of the reply. */
static bool ends_properly(struct session *session)
{
    const struct exchange *exchange = session->exchange;
    enum ending ending = session->origin.ending;

    /* A TLS client can judge a missing close_notify for itself, so it is passed on as it came. */
    session->ends_unannounced = ending == ENDING_UNANNOUNCED;
    return exchange->response_started && exchange->response.framing == FRAMING_CLOSE &&
           (ending == ENDING_CLEAN || (session->ends_unannounced && session->client.tls));
}

static void forward_response(struct session *session)
{
    static struct text body;
    struct exchange *exchange = session->exchange;
    enum http_event event;

    do {
        text_cut(&body, 0);
        event = http_parse(&exchange->response, &session->origin.in, &body);
        if (event == PARSED_HEAD)
            begin_response(session);
        else if (event == PARSED_END && !exchange->response_started)
            await_response(exchange); /* That was 100 Continue or the like. */
        else
            break;
    } while (session->phase == PHASE_EXCHANGE);
    if (session->phase != PHASE_EXCHANGE)
        return;

    bool cut_off = event == PARSED_PART && session->origin.ending;
    exchange->response_done = event == PARSED_END || (cut_off && ends_properly(session));
    mask_apply(&exchange->mask, &body, exchange->response_done);
    http_write_body(&session->client.out, exchange->reply_framing, &body, exchange->response_done);
    if (event > PARSED_END) {
        fail(session, 502, "its reply is malformed");
    } else if (cut_off && exchange->reuses_origin && exchange->response.head_size == 0) {
        /* It closed an idle connection just as we used it. Clients know to retry after that. */
        session_enter(session, PHASE_CLOSING);
    } else if (cut_off && !exchange->response_done && stream_flush(&session->client)) {
        fail(session, 502, "it closed the connection without a complete reply");
    }
}

static void conclude(struct session *session)
{
    const struct exchange *exchange = session->exchange;
    const struct stream *origin = &session->origin;
    bool is_sent = exchange->request_done && origin->out.length == 0;

    if (exchange->response.parser.status_code == 101) {
        /* The upstream proxy is done talking, and what follows need not be WebSocket. */
        if (!host_takes_credentials(policy_of(session), &session->host))
            mask_free(&session->exchange->mask);
        session_enter(session, PHASE_UPGRADED);
        return;
    }

    /* After an early reply, an origin that is still reading gets the rest. */
    if (!is_sent && !origin->deaf && !origin->ending && exchange->reply_framing != FRAMING_CLOSE)
        return;
    if (!is_sent || !exchange->response.keeps_alive || origin->deaf ||
        must_be_last_request(session))
        session_drop_origin(session);
    if (exchange->closes)
        session_enter(session, PHASE_CLOSING);
    else
        session_await_request(session);
}

void exchange_advance(struct session *session)
{
    struct exchange *exchange = session->exchange;
    struct stream *client = &session->client;

    if (!exchange->request_done)
        forward_request(session);
    if (session->phase == PHASE_EXCHANGE && !exchange->response_done)
        forward_response(session);
    if (session->phase != PHASE_EXCHANGE)
        return;
    if (client->deaf || client->ending == ENDING_BROKEN) {
        session_abort(session);
        return;
    }
    if (client->ending && client->in.length == 0)
        stream_shut(&session->origin, false);
    if (exchange->response_done)
        conclude(session);
}

/* Returns whether this direction has ended. */
static bool pass_along(struct stream *from, struct stream *to)
{
    text_add(&to->out, from->in.data, from->in.length);
    text_cut(&from->in, 0);
    if (from->ending == ENDING_BROKEN)
        return stream_flush(to);
    return from->ending ? stream_shut(to, from->ending == ENDING_CLEAN) : to->deaf;
}

void exchange_advance_upgraded(struct session *session)
{
    struct stream *client = &session->client, *origin = &session->origin;
    struct exchange *exchange = session->exchange;

    if (exchange->mask.values.count &&
        !frames_mask(&exchange->frames, &exchange->mask, &origin->in))
        origin->ending = ENDING_BROKEN;
    bool sent = pass_along(client, origin), received = pass_along(origin, client);
    if ((sent && client->ending == ENDING_BROKEN) || (received && origin->ending == ENDING_BROKEN))
        session_abort(session);
    else if (sent && received)
        session_enter(session, PHASE_DEAD);
}
