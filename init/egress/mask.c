#include "init/egress/mask.h"

#define TOKEN_CHARACTERS UPPERCASE LOWERCASE DIGITS "-._~+/="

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
         i > 0 && strlen(mask->values.items[i - 1]) < strlen(value); i--) {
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
    size_t most = smaller(text->length, strlen(mask->values.items[0]) - 1), length = 0;

    while (length < most && could_be_in_value(mask, text->data[text->length - 1 - length]))
        length++;
    return length;
}

void mask_apply(struct mask *mask, struct text *piece, bool ends_message)
{
    if (mask->values.count == 0)
        return;
    text_add(&mask->held, piece->data, piece->length);
    for (size_t i = 0; i < mask->values.count; i++)
        replace_all(&mask->held, mask->values.items[i], mask->stand_ins.items[i]);
    size_t released = mask->held.length - (ends_message ? 0 : length_to_hold(mask));
    text_cut(piece, 0);
    text_add(piece, mask->held.data, released);
    text_drop(&mask->held, released);
}

void mask_free(struct mask *mask)
{
    strings_wipe(&mask->values);
    strings_free(&mask->stand_ins);
    text_wipe(&mask->held);
    mask->has_odd_characters = false;
}
