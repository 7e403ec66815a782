#include "policy/stand_in_mark.h"

#include "policy/util/base.h"

#define ALPHABET UPPERCASE LOWERCASE DIGITS
#define BASE     (sizeof(ALPHABET) - 1)
#define RANDOM   8

/* FNV-1a. It must not change, or the stand-ins of earlier releases would go unnoticed. */
static void add_checksum(char mark[STAND_IN_MARK_LENGTH])
{
    uint64_t hash = 0xcbf29ce484222325;

    for (size_t i = 0; i < RANDOM; i++)
        hash = (hash ^ (uint8_t)mark[i]) * 0x100000001b3;
    for (size_t i = RANDOM; i < STAND_IN_MARK_LENGTH; i++) {
        mark[i] = ALPHABET[hash % BASE];
        hash /= BASE;
    }
}

void stand_in_mark(char *random, size_t length)
{
    if (length >= STAND_IN_MARK_LENGTH)
        add_checksum(random + length - STAND_IN_MARK_LENGTH);
}

const char *stand_in_find_mark(const char *text)
{
    while (*text) {
        const char *word = text + strcspn(text, ALPHABET);
        char mark[STAND_IN_MARK_LENGTH];

        text = word + strspn(word, ALPHABET);
        if (text - word < STAND_IN_MARK_LENGTH)
            continue;
        memcpy(mark, text - sizeof(mark), sizeof(mark));
        add_checksum(mark);
        if (memcmp(mark, text - sizeof(mark), sizeof(mark)) == 0)
            return text - sizeof(mark);
    }
    return NULL;
}
