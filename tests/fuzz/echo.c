/* What an origin sends back. However it is cut, no credential gets through, and frames stay valid.
 * The first byte is the size of the pieces. */
#include "init/broker/websocket.h"
#include "policy/util/mask.h"
#include "tests/fuzz/fuzz.h"

static const char *const swaps[][2] = { { "sk-sk-1", "AAAAAAA" }, { "p@ss word", "BBBBBBBBB" } };

/* Returns false if it is `framed` and a frame is invalid. */
static bool relay(struct text *out, const void *data, size_t size, size_t step, size_t values,
                  bool framed)
{
    struct frames frames = { 0 };
    struct mask mask = { 0 };
    bool is_valid = true;

    for (size_t i = 0; i < values; i++)
        mask_add(&mask, swaps[i][0], swaps[i][1]);
    for (size_t at = 0; is_valid && at < size; at += step) {
        AUTO_TEXT struct text piece = { 0 };

        text_add(&piece, (const char *)data + at, smaller(step, size - at));
        if (framed)
            is_valid = frames_mask(&frames, &mask, &piece);
        else
            mask_apply(&mask, &piece, at + step >= size);
        text_add(out, piece.data, piece.length);
    }
    mask_free(&mask);
    return is_valid;
}

void fuzz_echo(const uint8_t *data, size_t size)
{
    for (size_t values = 1; size > 1 && values <= COUNT_OF(swaps); values++) {
        AUTO_TEXT struct text whole = { 0 }, cut = { 0 }, framed = { 0 }, ignored = { 0 };
        size_t step = 1 + (size_t)data[0];

        HOLDS(relay(&ignored, data + 1, size - 1, size, values, true) ==
              relay(&framed, data + 1, size - 1, step, values, true));
        relay(&whole, data + 1, size - 1, size, values, false);
        relay(&cut, data + 1, size - 1, step, values, false);
        HOLDS(whole.length == size - 1 && same_text(&whole, &cut));
        for (size_t i = 0; i < values; i++)
            HOLDS(!memmem(text_string(&cut), cut.length, swaps[i][0], strlen(swaps[i][0])));
    }
}
