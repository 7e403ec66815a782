#include "policy/util/text.h"

#include <stdio.h>
#include <stdlib.h>

#define SHORT_PIECE 64

static size_t capacity_for(size_t needed)
{
    return needed < 128 ? 128 : needed + needed / 2;
}

static void reserve(struct text *text, size_t more)
{
    size_t needed = text->length + more + 1;

    if (text->data && needed <= text->capacity)
        return;
    text->capacity = capacity_for(needed);
    text->data = xrealloc(text->data, text->capacity);
}

/* Most pieces are short, and musl's memcpy() is slow to start. The compiler inlines a copy of four
 * bytes. */
static void copy(char *to, const char *from, size_t length)
{
    if (length > SHORT_PIECE) {
        memcpy(to, from, length);
        return;
    }
    for (; length >= 4; length -= 4, to += 4, from += 4)
        memcpy(to, from, 4);
    for (size_t i = 0; i < 3 && i < length; i++)
        to[i] = from[i];
}

void text_add(struct text *text, const void *bytes, size_t length)
{
    reserve(text, length);
    copy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

bool text_try_add(struct text *text, const void *bytes, size_t length)
{
    size_t needed = text->length + length + 1;

    if (needed > text->capacity) {
        char *grown = realloc(text->data, capacity_for(needed));

        if (!grown)
            return false;
        text->data = grown;
        text->capacity = capacity_for(needed);
    }
    text_add(text, bytes, length);
    return true;
}

void text_puts(struct text *text, const char *string)
{
    text_add(text, string, strlen(string));
}

void text_vprintf(struct text *text, const char *format, va_list args)
{
    va_list again;

    reserve(text, 0);
    va_copy(again, args);
    size_t room = text->capacity - text->length;
    int length = vsnprintf(text->data + text->length, room, format, args);
    if (length > 0 && (size_t)length >= room) {
        reserve(text, (size_t)length);
        vsnprintf(text->data + text->length, (size_t)length + 1, format, again);
    }
    va_end(again);
    text->length += length > 0 ? (size_t)length : 0;
    text->data[text->length] = '\0';
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    text_vprintf(text, format, args);
    va_end(args);
}

/* C0 and C1 controls, line separators, and the marks that reorder or hide text. */
static bool steers_display(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || c == 0x61c || (c >= 0x200b && c <= 0x200f) ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069) || c == 0xfeff;
}

void text_puts_safe(struct text *text, const char *string)
{
    size_t length = strlen(string), plain = 0;

    for (size_t at = 0; at < length;) {
        uint32_t character = (uint8_t)string[at];
        size_t size = character < 0x80 ? 1 : utf8_decode(string + at, length - at, &character);

        if (size && !steers_display(character)) {
            at += size;
            continue;
        }
        text_add(text, string + plain, at - plain);
        text_printf(text, "\\x%02x", (uint8_t)string[at]);
        plain = ++at;
    }
    text_add(text, string + plain, length - plain);
}

char *shell_quote(const char *word)
{
    struct text quoted = { 0 };

    if (made_of(word, LOWERCASE UPPERCASE DIGITS "_-+@./:"))
        return xstrdup(word);
    text_puts(&quoted, "'");
    for (; *word; word++)
        text_printf(&quoted, *word == '\'' ? "'\\%c'" : "%c", *word);
    text_puts(&quoted, "'");
    return text_take(&quoted);
}

const char *text_string(const struct text *text)
{
    return text->data ? text->data : "";
}

char *text_take(struct text *text)
{
    char *string = text->data ? text->data : xstrdup("");

    *text = (struct text){ 0 };
    return string;
}

void text_cut(struct text *text, size_t length)
{
    if (length < text->length) {
        text->length = length;
        text->data[length] = '\0';
    }
}

void text_drop(struct text *text, size_t length)
{
    if (length) {
        text->length -= length;
        memmove(text->data, text->data + length, text->length + 1);
    }
}

void text_free(struct text *text)
{
    free(text->data);
    *text = (struct text){ 0 };
}

void text_wipe(struct text *text)
{
    if (text->data)
        explicit_bzero(text->data, text->capacity);
    text_free(text);
}

size_t utf8_decode(const char *bytes, size_t length, uint32_t *character)
{
    static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
    uint8_t lead = (uint8_t)bytes[0];
    size_t size = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;

    if (size == 0 || size > length || lead > 0xf4)
        return 0;
    uint32_t c = size == 1 ? lead : lead & (0x7fu >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        c = c << 6 | (bytes[i] & 0x3f);
    }
    if (c < least[size] || c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff))
        return 0;
    *character = c;
    return size;
}
