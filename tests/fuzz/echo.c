/* What an origin sends back. However it is cut, frames end in the same places and no credential
 * gets through. The first byte is the size of the pieces. */
#include "init/egress/mask.h"
#include "init/egress/websocket.h"
#include "tests/fuzz/fuzz.h"

static const char *const swaps[][2] = { { "sk-sk-1", "AAAAAAA" }, { "p@ss word", "BBBBBBBBB" } };

/* Returns whether a frame ends with the last piece. */
static bool relay(struct text *out, const uint8_t *data, size_t size, size_t step, size_t values)
{
    struct frames frames = { 0 };
    struct mask mask = { 0 };
    bool ends_frame = true;

    for (size_t i = 0; i < values; i++)
        mask_add(&mask, swaps[i][0], swaps[i][1]);
    for (size_t at = 0; at < size; at += step) {
        AUTO_TEXT struct text piece = { 0 };

        text_add(&piece, data + at, smaller(step, size - at));
        ends_frame = frames_follow(&frames, &piece);
        mask_apply(&mask, &piece, at + step >= size);
        text_add(out, piece.data, piece.length);
    }
    mask_free(&mask);
    return ends_frame;
}

void fuzz_echo(const uint8_t *data, size_t size)
{
    for (size_t values = 1; size > 1 && values <= COUNT_OF(swaps); values++) {
        AUTO_TEXT struct text whole = { 0 }, cut = { 0 };

        HOLDS(relay(&whole, data + 1, size - 1, size, values) ==
              relay(&cut, data + 1, size - 1, 1 + (size_t)data[0], values));
        HOLDS(whole.length == size - 1 && same_text(&whole, &cut));
        for (size_t i = 0; i < values; i++)
            HOLDS(!memmem(text_string(&cut), cut.length, swaps[i][0], strlen(swaps[i][0])));
    }
}
