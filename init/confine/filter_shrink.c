#include "init/confine/filter_shrink.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define LOAD     (BPF_LD | BPF_W | BPF_ABS)
#define AND      (BPF_ALU | BPF_AND | BPF_K)
#define IF_EQUAL (BPF_JMP | BPF_JEQ | BPF_K)
#define IF_ANY   (BPF_JMP | BPF_JSET | BPF_K)
#define JUMP     (BPF_JMP | BPF_JA)
#define RETURN   (BPF_RET | BPF_K)

/* Where the instruction at `at` goes on to. Only jumps go forward by more than one, and none back.
 */
static size_t next(const struct sock_filter *code, size_t at, bool if_true)
{
    return at + 1 + (code[at].code == JUMP ? code[at].k : if_true ? code[at].jt : code[at].jf);
}

static bool leads_to(const struct sock_filter *code, size_t from, size_t to)
{
    return code[from].code != RETURN &&
           (next(code, from, true) == to || next(code, from, false) == to);
}

static bool is_jumped_to(const struct sock_filter *code, size_t at)
{
    for (size_t from = 0; from + 1 < at; from++)
        if (leads_to(code, from, at))
            return true;
    return false;
}

static bool ignores_register(const struct sock_filter *op)
{
    return op->code == LOAD || op->code == RETURN;
}

/* Whether the register has the word at `offset`, on every way to `at`. */
static bool has_loaded(const struct sock_filter *code, size_t at, uint32_t offset)
{
    for (size_t from = 0; from < at; from++) {
        if (!leads_to(code, from, at))
            continue;
        if (BPF_CLASS(code[from].code) == BPF_JMP
                ? !has_loaded(code, from, offset)
                : code[from].code != LOAD || code[from].k != offset)
            return false;
    }
    return at > 0;
}

/* A jump to it then leads to the one after. */
static void cut(struct sock_filter *code, size_t *length, size_t at)
{
    for (size_t from = 0; from < at; from++) {
        if (code[from].code == JUMP) {
            code[from].k -= next(code, from, true) > at;
        } else {
            code[from].jt = (uint8_t)(code[from].jt - (next(code, from, true) > at));
            code[from].jf = (uint8_t)(code[from].jf - (next(code, from, false) > at));
        }
    }
    memmove(code + at, code + at + 1, (--*length - at) * sizeof(*code));
}

/* Of the form (word & mask) == mask, with nothing after it that wants the masked word. */
static bool is_mask_test(const struct sock_filter *code, size_t at)
{
    return code[at].code == AND && code[at + 1].code == IF_EQUAL && code[at + 1].k == code[at].k &&
           !is_jumped_to(code, at + 1) && ignores_register(&code[next(code, at + 1, true)]) &&
           (code[at].k == 0 || ignores_register(&code[next(code, at + 1, false)]));
}

/* Two tests of bits, either of which leads to the same place. */
static bool is_pair_of_bit_tests(const struct sock_filter *code, size_t at)
{
    return code[at].code == IF_ANY && code[at + 1].code == IF_ANY && code[at].jf == 0 &&
           next(code, at, true) == next(code, at + 1, true) && !is_jumped_to(code, at + 1);
}

size_t filter_shrink(struct sock_filter *code, size_t length)
{
    for (size_t at = length - 1; at-- > 0;) {
        uint32_t mask = code[at].k;

        if (code[at].code == LOAD && ignores_register(&code[at + 1])) {
            cut(code, &length, at);
        } else if (is_mask_test(code, at) && mask == 0 && code[at + 1].jt == 0) {
            cut(code, &length, at + 1); /* the top half of an int, which always passes */
            cut(code, &length, at);
        } else if (is_mask_test(code, at) && mask != 0 && (mask & (mask - 1)) == 0) {
            code[at + 1].code = IF_ANY;
            cut(code, &length, at);
        }
    }
    for (size_t at = length - 1; at-- > 0;)
        if (code[at].code == LOAD && has_loaded(code, at, code[at].k))
            cut(code, &length, at);
    for (size_t at = length - 1; at-- > 0;) {
        if (is_pair_of_bit_tests(code, at)) {
            code[at + 1].k |= code[at].k;
            cut(code, &length, at);
        }
    }
    return length;
}
