#include "policy/util/mask.h"

#define TOKEN_CHARACTERS UPPERCASE LOWERCASE DIGITS "-._~+/="

static void swap_with_previous(struct strings *list, size_t index)
{
    char *item = list->items[index];

    list->items[index] = list->items[index - 1];
    list->items[index - 1] = item;
}

void mask_add(struct mask *mask, const char *value, const char *stand_in)
{
    if (strings_has(&mask->values, value))
        return;
    strings_add(&mask->values, value);
    char *cover = xstrdup(value);
    for (char *at = cover; *at; at++)
        *at = *stand_in ? *stand_in++ : (char)'x';
    strings_adopt(&mask->stand_ins, cover);
    mask->has_odd_characters |= !made_of(value, TOKEN_CHARACTERS);
    for (size_t i = mask->values.count - 1;
         i > 0 && strlen(mask->values.items[i - 1]) > strlen(value); i--) {
        swap_with_previous(&mask->values, i);
        swap_with_previous(&mask->stand_ins, i);
    }
}

static bool could_be_in_value(const struct mask *mask, char c)
{
    return (uint8_t)c >= ' ' && (mask->has_odd_characters || strchr(TOKEN_CHARACTERS, c));
}

/* The app sees how much is held. If that depended on a value's own bytes, an app that can have its
 * guesses echoed would learn the value one byte at a time. */
static size_t length_to_hold(const struct mask *mask, const struct text *text)
{
    const char *longest = mask->values.items[mask->values.count - 1];
    size_t most = smaller(text->length, strlen(longest) - 1), length = 0;

    while (length < most && could_be_in_value(mask, text->data[text->length - 1 - length]))
        length++;
    return length;
}

static bool has_value(const struct mask *mask, const char *bytes, size_t length)
{
    for (size_t i = 0; i < mask->values.count; i++)
        if (memmem(bytes, length, mask->values.items[i], strlen(mask->values.items[i])))
            return true;
    return false;
}

/* Values are sought in the bytes as they came, so that masking one cannot hide another. Those that
 * ended within the first `seen` bytes have been masked already. */
static void cover(const struct mask *mask, const struct text *raw, size_t seen, char *masked)
{
    const char *start = raw->data, *end = start + raw->length;

    for (size_t i = 0; i < mask->values.count && raw->length; i++) {
        const char *value = mask->values.items[i];
        size_t length = strlen(value);

        for (const char *at = start + seen - smaller(seen, length - 1);
             (at = memmem(at, (size_t)(end - at), value, length)); at++)
            memcpy(masked + (at - start), mask->stand_ins.items[i], length);
    }
}

/* Few pieces hold a value, and only those are copied. */
void mask_apply(struct mask *mask, struct text *piece, bool ends_message)
{
    CLEANUP(text_wipe) struct text raw = { 0 };
    size_t seen = mask->held.length;

    if (mask->values.count == 0 || seen + piece->length == 0)
        return;
    if (seen) {
        struct text joined = mask->held;

        text_add(&joined, piece->data, piece->length);
        mask->held = *piece;
        *piece = joined;
    }
    size_t held = ends_message ? 0 : length_to_hold(mask, piece), released = piece->length - held;
    text_cut(&mask->held, 0);
    text_add(&mask->held, piece->data + released, held);
    if (has_value(mask, piece->data, piece->length))
        text_add(&raw, piece->data, piece->length);
    memcpy(piece->data, text_string(&mask->masked), seen);
    cover(mask, &raw, seen, piece->data);
    text_cut(&mask->masked, 0);
    text_add(&mask->masked, piece->data + released, held);
    text_cut(piece, released);
}

void mask_whole(const struct mask *mask, char *bytes, size_t length)
{
    CLEANUP(text_wipe) struct text raw = { 0 };

    if (has_value(mask, bytes, length))
        text_add(&raw, bytes, length);
    cover(mask, &raw, 0, bytes);
}

void mask_free(struct mask *mask)
{
    strings_wipe(&mask->values);
    strings_free(&mask->stand_ins);
    text_wipe(&mask->held);
    text_wipe(&mask->masked);
    mask->has_odd_characters = false;
}
