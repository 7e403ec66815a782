#include "init/egress/mask.h"

/* Beyond the prefix that a value shares with its stand-in. */
#define EAGER_BYTES 2

size_t replace_all(struct text *text, const char *from, const char *to)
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

void mask_add(struct mask *mask, const char *value, const char *stand_in)
{
    if (!strings_has(&mask->values, value)) {
        strings_add(&mask->values, value);
        strings_add(&mask->stand_ins, stand_in);
    }
}

/* The longest end of `text` that is a proper start of `value`. */
static size_t overlap(const struct text *text, const char *value)
{
    for (size_t length = smaller(text->length, strlen(value) - 1); length > 0; length--)
        if (memcmp(text->data + text->length - length, value, length) == 0)
            return length;
    return 0;
}

static size_t shared_prefix(const char *a, const char *b)
{
    size_t length = 0;

    while (a[length] && a[length] == b[length])
        length++;
    return length;
}

void mask_apply(struct mask *mask, struct text *piece, enum mask_mode mode)
{
    struct text *all = &mask->tail;
    size_t kept = 0, held = 0;

    if (mask->values.count == 0)
        return;
    text_add(all, piece->data, piece->length);
    for (size_t i = 0; i < mask->values.count; i++)
        replace_all(all, mask->values.items[i], mask->stand_ins.items[i]);
    for (size_t i = 0; i < mask->values.count && mode != MASK_FLUSH; i++) {
        const char *value = mask->values.items[i];
        size_t length = overlap(all, value);

        kept = length > kept ? length : kept;
        if (length > held &&
            (mode == MASK_HOLD ||
             length > shared_prefix(value, mask->stand_ins.items[i]) + EAGER_BYTES))
            held = length;
    }
    size_t end = all->length - held > mask->released ? all->length - held : mask->released;
    text_cut(piece, 0);
    text_add(piece, all->data + mask->released, end - mask->released);
    mask->released = end - (all->length - kept);
    text_drop(all, all->length - kept);
}

void mask_free(struct mask *mask)
{
    strings_wipe(&mask->values);
    strings_free(&mask->stand_ins);
    text_wipe(&mask->tail);
    mask->released = 0;
}
