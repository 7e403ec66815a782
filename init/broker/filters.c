#include "init/broker/filters.h"

#include <strings.h>

#include "init/broker/record.h"
#include "policy/decide.h"
#include "policy/stand_in_mark.h"
#include "policy/util/base64.h"

#define BASIC            "Basic "
#define GRPC_PREFIX_SIZE 5 /* a flag, and the length */
#define AWS_PREFIX_SIZE  4 /* the length, which counts these too */
#define AWS_EVENTS       "application/vnd.amazon.eventstream"

/* A request on its way out. */
struct outgoing {
    const struct app *app;
    const struct route *route;
    const struct host *host;
    struct exchange *exchange;
    struct head *head;
    struct mask *mask;
    struct sigv4 *sigv4;
    const char *signing_key; /* the real one, if the app has signed with its stand-in */
};

/* Many servers expect no body with other methods, and would read one as the next request. */
static void close_after_odd_body(struct outgoing *out)
{
    const struct head *head = out->head;

    out->exchange->is_last = (head->framing == FRAMING_CHUNKED || head->length > 0) &&
                             !head_has_method(head, "POST") && !head_has_method(head, "PUT") &&
                             !head_has_method(head, "PATCH") &&
                             host_is_inspected(out->app->policy, out->host);
}

/* On an inspected host, any other protocol would carry requests that no rule sees. */
static void upgrade_only_to_websocket(struct outgoing *out)
{
    struct text *upgrade = &out->head->upgrade;

    if (out->exchange->is_last || (upgrade->length && strcasecmp(upgrade->data, "websocket") != 0 &&
                                   host_is_inspected(out->app->policy, out->host)))
        text_free(upgrade);
}

static bool offers_compression(const char *name, const void *unused)
{
    (void)unused;
    return field_name_reads_as(name, "accept-encoding") ||
           field_name_reads_as(name, "grpc-accept-encoding") ||
           field_name_reads_as(name, "sec-websocket-extensions");
}

void filters_mask_credentials(struct filters *filters, const struct app *app,
                              const struct host *host)
{
    const struct strings *previous = &app->broker->config->credentials[app->index].previous;

    for (size_t i = 0; i < app->values->count; i++) {
        if (!credential_is_for(&app->policy->sandbox.credentials[i], host))
            continue;
        mask_add(&filters->mask, app->values->items[i], app->stand_ins->items[i]);
        if (i < previous->count && *previous->items[i])
            mask_add(&filters->mask, previous->items[i], app->stand_ins->items[i]);
    }
}

/* What is compressed cannot be masked. */
static void refuse_compression(struct outgoing *out)
{
    if (!host_takes_credentials(out->app->policy, out->host))
        return;
    fields_remove(&out->head->fields, offers_compression, NULL);
    fields_add(&out->head->fields, "Accept-Encoding", "identity");
    if (head_is_grpc(out->head))
        fields_add(&out->head->fields, "grpc-accept-encoding", "identity");
}

static bool signs_for(const struct app *app, size_t index, const struct host *host)
{
    const struct credential *credential = &app->policy->sandbox.credentials[index];

    return credential_is_signing_key(credential) && credential_is_for(credential, host);
}

bool filters_need_body(const struct app *app, const struct host *host, const struct head *head)
{
    for (size_t i = 0; i < app->values->count; i++)
        if (signs_for(app, i, host))
            return sigv4_covers_body(head);
    return false;
}

/* Before anything is changed. What the app has signed with keys of its own is left alone. */
static void check_signature(struct outgoing *out)
{
    const struct app *app = out->app;
    const char *host = fields_find(&out->head->fields, "Host");

    for (size_t i = 0; out->route->secure && i < app->values->count && !out->signing_key; i++)
        if (signs_for(app, i, out->host) &&
            sigv4_verify(out->sigv4, out->head, host ? host : out->host->name,
                         app->stand_ins->items[i]))
            out->signing_key = app->values->items[i];
}

/* S3 quotes a signature that it refuses, and the app could use that from anywhere. */
static void sign_again(struct outgoing *out)
{
    struct sigv4 by_app = *out->sigv4;
    AUTO_TEXT struct text host = { 0 };

    if (!out->signing_key)
        return;
    host_format(&host, out->host, 443);
    if (sigv4_signs_chunks(out->head))
        record_unusable_credential(out->app, out->host, "Authorization",
                                   "the signatures of a body's chunks are not renewed; turn off "
                                   "chunked encoding or payload signing in the client");
    else if (sigv4_sign(out->sigv4, out->head, host.data, out->signing_key))
        mask_add(out->mask, out->sigv4->signature, by_app.signature);
}

static bool decode_basic(struct text *out, const struct text *value)
{
    return strncasecmp(text_string(value), BASIC, strlen(BASIC)) == 0 &&
           base64_decode(out, value->data + strlen(BASIC));
}

static bool holds_stale_stand_in(const struct app *app, const char *text)
{
    for (const char *mark; (mark = stand_in_find_mark(text)); text = mark + STAND_IN_MARK_LENGTH) {
        AUTO_FREE char *end = xstrndup(mark, STAND_IN_MARK_LENGTH);
        bool is_current = false;

        for (size_t i = 0; i < app->stand_ins->count; i++)
            is_current |= ends_with(app->stand_ins->items[i], end);
        if (!is_current)
            return true;
    }
    return false;
}

/* The origin will only say that the key is wrong. */
static void report_stale_stand_in(struct outgoing *out)
{
    if (!host_takes_credentials(out->app->policy, out->host))
        return;
    EACH_FIELD (field, &out->head->fields) {
        AUTO_TEXT struct text plain = { 0 };
        const struct text *value = decode_basic(&plain, &field->value) ? &plain : &field->value;

        if (holds_stale_stand_in(out->app, text_string(value))) {
            record_unusable_credential(
                out->app, out->host, field->name.data,
                "it holds a stale stand-in, of an earlier boot or another app; take it out of "
                "the file or URL that keeps it, and read the variable");
            return;
        }
    }
}

/* Where a stand-in next occurs, from `start` on; or the length of the text. A signing key is never
 * sent: S3 would quote the field in hexadecimal, past the mask. */
static size_t find_stand_in(const struct outgoing *out, size_t index, const struct text *text,
                            size_t start)
{
    const struct app *app = out->app;
    const char *stand_in = app->stand_ins->items[index], *bytes = text_string(text);
    const char *at = memmem(bytes + start, text->length - start, stand_in, strlen(stand_in));

    return at && credential_is_for(&app->policy->sandbox.credentials[index], out->host) &&
                   !signs_for(app, index, out->host)
               ? (size_t)(at - bytes)
               : text->length;
}

/* Returns whether there was a stand-in. All are sought in what the app wrote: if the end of one
 * real value could begin another's stand-in, the rest of that value would be echoed unmasked. */
static bool swap(const struct outgoing *out, struct text *value)
{
    const struct app *app = out->app;
    AUTO_FREE size_t *next = xalloc(app->values->count * sizeof(*next));
    struct text swapped = { 0 };
    size_t done = 0;

    for (;;) {
        size_t first = 0;

        for (size_t i = 0; i < app->values->count; i++) {
            if (next[i] <= done)
                next[i] = find_stand_in(out, i, value, done);
            first = next[i] < next[first] ? i : first;
        }
        if (next[first] == value->length)
            break;
        text_add(&swapped, value->data + done, next[first] - done);
        text_puts(&swapped, app->values->items[first]);
        done = next[first] + strlen(app->stand_ins->items[first]);
    }
    if (done == 0)
        return false;
    text_add(&swapped, value->data + done, value->length - done);
    text_free(value);
    *value = swapped;
    return true;
}

/* git sends a token as the password of Basic authentication. */
static void swap_in_basic(const struct outgoing *out, struct text *value)
{
    AUTO_TEXT struct text plain = { 0 }, before = { 0 }, after = { 0 };

    if (!decode_basic(&plain, value))
        return;
    base64_encode(&before, &plain);
    if (!swap(out, &plain))
        return;
    base64_encode(&after, &plain);
    mask_add(out->mask, after.data, before.data);
    text_cut(value, strlen(BASIC));
    text_puts(value, after.data);
}

/* Real values go only to their own hosts, and only over TLS that was verified. */
static void swap_credentials(struct outgoing *out)
{
    if (!out->route->secure || out->app->values->count == 0)
        return;
    EACH_FIELD (field, &out->head->fields)
        if (!swap(out, &field->value))
            swap_in_basic(out, &field->value);
}

/* A proxy's error page may quote the request. */
static void authenticate_to_proxy(struct outgoing *out)
{
    const char *credentials = out->app->broker->upstream.credentials;

    if (!out->route->is_chained || out->route->tunnels || !credentials)
        return;
    AUTO_FREE char *value = xformat(BASIC "%s", credentials), *blank = xstrdup(credentials);
    memset(blank, '*', strlen(blank));
    mask_add(out->mask, credentials, blank);
    fields_add(&out->head->fields, "Proxy-Authorization", value);
}

void filters_apply_to_request(struct filters *filters, const struct app *app,
                              const struct route *route, struct exchange *exchange)
{
    static void (*const chain[])(struct outgoing *) = {
        check_signature,    report_stale_stand_in, close_after_odd_body, upgrade_only_to_websocket,
        refuse_compression, swap_credentials,      sign_again,           authenticate_to_proxy,
    };
    struct outgoing out = { app,
                            route,
                            &route->tls_name,
                            exchange,
                            &exchange->request.head,
                            &filters->mask,
                            &filters->sigv4,
                            NULL };

    filters_mask_credentials(filters, app, out.host);
    for (size_t i = 0; i < COUNT_OF(chain); i++)
        chain[i](&out);

    /* Only such a host has its upgraded stream masked as WebSocket. Others may use any protocol. */
    filters->takes_credentials = host_takes_credentials(app->policy, out.host);
}

static void mask_text(const struct mask *mask, struct text *text)
{
    if (mask->values.count && text->length)
        mask_whole(mask, text->data, text->length);
}

static void mask_fields(const struct mask *mask, struct fields *fields)
{
    EACH_FIELD (field, fields) {
        mask_text(mask, &field->name);
        mask_text(mask, &field->value);
    }
}

void filters_apply_to_head(struct filters *filters, struct head *head)
{
    const char *type = fields_find(&head->fields, "Content-Type");

    filters->is_aws_events = type && streq(type, AWS_EVENTS);
    filters->is_grpc = filters->takes_credentials && head_is_grpc(head);
    mask_text(&filters->mask, &head->reason);
    mask_text(&filters->mask, &head->upgrade);
    mask_fields(&filters->mask, &head->fields);
}

/* Some servers compress whenever the request was, whatever they are told that we accept. */
static void cut_off_compressed(struct filters *filters, struct message *reply, size_t length)
{
    filters->is_cut_off = true;
    text_cut(&reply->body, length);
    fields_free(&reply->trailers);
    fields_add(&reply->trailers, "grpc-status", "13");
    fields_add(
        &reply->trailers, "grpc-message",
        "agent-init: a credential cannot be masked in a compressed reply; turn compression off");
    reply->ending = reply->head.framing == FRAMING_CHUNKED ? ENDING_CLEAN : ENDING_BROKEN;
}

/* Returns whether the body so far ends with a whole message. Its last word must not be held then,
 * as the app may not send its next message until it has this one. */
static bool follow_messages(struct filters *filters, struct message *reply)
{
    const struct text *piece = &reply->body;
    uint32_t prefix_size = filters->is_grpc ? GRPC_PREFIX_SIZE : AWS_PREFIX_SIZE;

    if (filters->is_cut_off)
        cut_off_compressed(filters, reply, 0);
    for (size_t at = 0; at < piece->length;) {
        if (filters->is_grpc && filters->prefix_length == 0 && piece->data[at] != 0) {
            cut_off_compressed(filters, reply, at);
        } else if (filters->prefix_length < prefix_size) {
            filters->message_left = filters->message_left << 8 | (uint8_t)piece->data[at++];
            filters->prefix_length++;
            if (!filters->is_grpc && filters->prefix_length == prefix_size)
                filters->message_left -= prefix_size;
        } else {
            size_t length = smaller(filters->message_left, piece->length - at);

            filters->message_left -= (uint32_t)length;
            at += length;
        }
        if (filters->prefix_length == prefix_size && filters->message_left == 0)
            filters->prefix_length = 0;
    }
    return filters->prefix_length == 0;
}

void filters_apply_to_body(struct filters *filters, struct message *reply)
{
    if (reply->head.status != 101) {
        bool is_whole =
            (filters->is_grpc || filters->is_aws_events) && follow_messages(filters, reply);

        mask_apply(&filters->mask, &reply->body,
                   is_whole || (reply->ending && reply->ending != ENDING_BROKEN));
        if (reply->ending)
            mask_fields(&filters->mask, &reply->trailers);
    } else if (filters->takes_credentials &&
               !frames_mask(&filters->frames, &filters->mask, &reply->body)) {
        reply->ending = ENDING_BROKEN;
    }
}

void filters_free(struct filters *filters)
{
    mask_free(&filters->mask);
}
