#include "init/broker/spool.h"

enum spool_outcome spool_fill(struct spool *spool, struct message *message, size_t *charged)
{
    struct text *body = &message->body;

    if (spool->bytes.length + body->length > SPOOLED_MAX ||
        (message->head.framing == FRAMING_LENGTH && message->head.length > SPOOLED_MAX))
        return SPOOL_TOO_LARGE;
    if (*charged + body->length > SPOOLED_MAX)
        return SPOOL_NO_ROOM;
    spool->charged = charged;
    *charged += body->length;
    text_add(&spool->bytes, body->data, body->length);
    text_cut(body, 0);
    if (message->ending != ENDING_CLEAN)
        return SPOOL_WAITING;
    if (spool->bytes.length)
        message->ending = ENDING_NONE;
    return SPOOL_WHOLE;
}

bool spool_drain(struct spool *spool, struct message *message)
{
    size_t length = smaller(spool->bytes.length - spool->returned, BUFFERED_MAX);

    if (length == 0 || message->body.length)
        return false;
    text_add(&message->body, spool->bytes.data + spool->returned, length);
    spool->returned += length;
    if (spool->returned == spool->bytes.length) {
        message->ending = ENDING_CLEAN;
        spool_free(spool);
    }
    return true;
}

void spool_free(struct spool *spool)
{
    if (spool->charged)
        *spool->charged -= spool->bytes.length;
    text_free(&spool->bytes);
    *spool = (struct spool){ 0 };
}
