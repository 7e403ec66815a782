#include "bus/frame.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "bus/context_bus.pb-c.h"

#define MESSAGE(type) Berth__Contextbus__##type

/* The first byte of a length-delimited field. */
#define TAG(number) ((number) << 3 | 2)

/* What decoding may allocate beyond the frame's own size. Each unknown field takes some 60 bytes
 * however small it is, so without a limit 8 MiB of them would cost 300. */
#define DECODING_SLACK ((size_t)64 << 10)

bool slice_is_utf8(struct slice text)
{
    for (const uint8_t *at = text.data, *end = at + text.length; at < end;) {
        uint8_t lead = *at++;

        if (lead < 0x80)
            continue;
        /* The second byte's range rules out overlong forms, surrogates and all past U+10FFFF. */
        uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
        uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
        int more = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
        if (lead < 0xc2 || lead > 0xf4 || end - at < more || *at < low || *at > high)
            return false;
        while (more--)
            if ((*at++ & 0xc0) != 0x80)
                return false;
    }
    return true;
}

static struct slice from_field(ProtobufCBinaryData field)
{
    return (struct slice){ field.data ? field.data : (const uint8_t *)"", field.len };
}

static ProtobufCBinaryData to_field(struct slice slice)
{
    return (ProtobufCBinaryData){ slice.length, (uint8_t *)slice.data };
}

/* Moves a non-empty field, whose length is in its shortest form, off the front of `rest`. */
static inline bool take_field(struct slice *rest, uint8_t tag, struct slice *out)
{
    size_t at = 1, length = 0;
    uint8_t byte = 0x80;

    if (rest->length == 0 || rest->data[0] != tag)
        return false;
    for (unsigned shift = 0; byte & 0x80; shift += 7) {
        if (at == rest->length || shift > 21)
            return false;
        byte = rest->data[at++];
        length |= (size_t)(byte & 0x7f) << shift;
    }
    if (byte == 0 || length > rest->length - at)
        return false;
    *out = (struct slice){ rest->data + at, length };
    *rest = (struct slice){ out->data + length, rest->length - at - length };
    return true;
}

static inline bool split_plain(struct slice body, struct slice *topic, struct slice *payload)
{
    struct slice fields;

    return take_field(&body, TAG(FRAME_PUBLISH), &fields) && body.length == 0 &&
           take_field(&fields, TAG(1), topic) && take_field(&fields, TAG(2), payload) &&
           fields.length == 0;
}

size_t frame_match_plain(const uint8_t *bytes, size_t available, struct slice topic)
{
    struct slice found, payload;

    if (available < FRAME_HEADER || frame_body_length(bytes) > available - FRAME_HEADER)
        return 0;
    struct slice body = { bytes + FRAME_HEADER, frame_body_length(bytes) };
    if (!split_plain(body, &found, &payload) || found.length != topic.length ||
        memcmp(found.data, topic.data, topic.length) != 0)
        return 0;
    return FRAME_HEADER + body.length;
}

void frame_turn_into_events(uint8_t *bytes, size_t length)
{
    for (size_t at = 0; at < length; at += FRAME_HEADER + frame_body_length(bytes + at))
        bytes[at + FRAME_HEADER] = TAG(FRAME_EVENT);
}

static void *allocate_within(void *budget, size_t size)
{
    size_t *left = budget;

    if (size > *left)
        return NULL;
    *left -= size;
    return malloc(size);
}

static void release(void *budget, void *memory)
{
    (void)budget;
    free(memory);
}

void frame_unpack(struct frame *out, const uint8_t *body, size_t length)
{
    ProtobufCAllocator allocator = { allocate_within, release,
                                     &(size_t){ length + DECODING_SLACK } };
    MESSAGE(Envelope) *envelope = berth__contextbus__envelope__unpack(&allocator, length, body);

    *out = (struct frame){ .decoded = envelope };
    switch (envelope ? (enum frame_kind)envelope->kind_case : FRAME_INVALID) {
    case FRAME_REGISTER:
        out->name = from_field(envelope->register_->app);
        break;
    case FRAME_PUBLISH:
        out->name = from_field(envelope->publish->topic);
        out->payload = from_field(envelope->publish->payload);
        break;
    case FRAME_SUBSCRIBE:
        out->name = from_field(envelope->subscribe->topic);
        break;
    case FRAME_UNSUBSCRIBE:
        out->name = from_field(envelope->unsubscribe->topic);
        break;
    case FRAME_EVENT:
        out->name = from_field(envelope->event->topic);
        out->payload = from_field(envelope->event->payload);
        break;
    case FRAME_ACK:
        out->name = from_field(envelope->ack->error);
        out->ok = envelope->ack->ok;
        break;
    default:
        return;
    }
    if (slice_is_utf8(out->name))
        out->kind = (enum frame_kind)envelope->kind_case;
}

void frame_decode(struct frame *out, const uint8_t *body, size_t length)
{
    *out = (struct frame){ .kind = FRAME_PUBLISH };
    if (!split_plain((struct slice){ body, length }, &out->name, &out->payload))
        frame_unpack(out, body, length);
    else if (!slice_is_utf8(out->name))
        out->kind = FRAME_INVALID;
}

void frame_release(struct frame *frame)
{
    if (frame->decoded)
        berth__contextbus__envelope__free_unpacked(frame->decoded, NULL);
    frame->decoded = NULL;
}

size_t frame_encode(const struct frame *frame, uint8_t *out)
{
    MESSAGE(Envelope) envelope = BERTH__CONTEXTBUS__ENVELOPE__INIT;
    MESSAGE(PublishRequest) publish = BERTH__CONTEXTBUS__PUBLISH_REQUEST__INIT;
    MESSAGE(Ack) ack = BERTH__CONTEXTBUS__ACK__INIT;

    /* On the wire, every kind but an ack is a publish with fewer fields or another number. */
    publish.topic = ack.error = to_field(frame->name);
    publish.payload = to_field(frame->payload);
    ack.ok = frame->ok;
    envelope.kind_case = (MESSAGE(Envelope__KindCase))frame->kind;
    if (frame->kind == FRAME_ACK)
        envelope.ack = &ack;
    else
        envelope.publish = &publish;
    if (!out)
        return FRAME_HEADER + berth__contextbus__envelope__get_packed_size(&envelope);
    size_t length = berth__contextbus__envelope__pack(&envelope, out + FRAME_HEADER);
    memcpy(out, &(uint32_t){ htonl((uint32_t)length) }, FRAME_HEADER);
    return FRAME_HEADER + length;
}
