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
    strings_add(&mask->stand_ins, stand_in);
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
static size_t length_to_hold(const struct mask *mask)
{
    const struct text *text = &mask->held;
    const char *longest = mask->values.items[mask->values.count - 1];
    size_t most = smaller(text->length, strlen(longest) - 1), length = 0;

    while (length < most && could_be_in_value(mask, text->data[text->length - 1 - length]))
        length++;
    return length;
}

/* Values are sought in the bytes as they came, so that masking one cannot hide another. Those that
 * ended within the first `seen` bytes have been masked already. */
static void cover(struct mask *mask, size_t seen, const char *value, const char *stand_in)
{
    const char *start = text_string(&mask->held), *end = start + mask->held.length;
    size_t length = strlen(value);

    for (const char *at = start + seen - smaller(seen, length - 1);
         (at = memmem(at, (size_t)(end - at), value, length)); at++)
        memcpy(mask->masked.data + (at - start), stand_in, length);
}

void mask_apply(struct mask *mask, struct text *piece, bool ends_message)
{
    size_t seen = mask->held.length;

    if (mask->values.count == 0)
        return;
    text_add(&mask->held, piece->data, piece->length);
    text_add(&mask->masked, piece->data, piece->length);
    for (size_t i = 0; i < mask->values.count; i++)
        cover(mask, seen, mask->values.items[i], mask->stand_ins.items[i]);
    size_t released = mask->held.length - (ends_message ? 0 : length_to_hold(mask));
    text_cut(piece, 0);
    text_add(piece, mask->masked.data, released);
    text_drop(&mask->held, released);
    text_drop(&mask->masked, released);
}

void mask_whole(const struct mask *mask, char *bytes, size_t length)
{
    struct mask apart = { .values = mask->values, .stand_ins = mask->stand_ins };
    struct text piece = { 0 };

    text_add(&piece, bytes, length);
    mask_apply(&apart, &piece, true);
    memcpy(bytes, piece.data, length);
    text_wipe(&piece);
    text_wipe(&apart.held);
    text_wipe(&apart.masked);
}

void mask_free(struct mask *mask)
{
    strings_wipe(&mask->values);
    strings_free(&mask->stand_ins);
    text_wipe(&mask->held);
    text_wipe(&mask->masked);
    mask->has_odd_characters = false;
}
