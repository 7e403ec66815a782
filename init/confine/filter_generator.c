/* Runs at build time: compiles filter_rules.h for one architecture and prints the BPF as C. Loading
 * that takes a sixth of the time of building it at boot, and keeps libseccomp out of the binary. */
#include <err.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "init/confine/filter_rules.h"
#include "init/confine/filter_shrink.h"

#define BINARY_TREE 2
#define X32_BIT     0x40000000

static void check(int result, const char *what)
{
    if (result < 0)
        errx(1, "%s: %s", what, strerror(-result));
}

static struct scmp_arg_cmp comparison(const struct filter_test *test)
{
    if (test->kind == TEST_MASKED)
        return SCMP_CMP64(test->argument, SCMP_CMP_MASKED_EQ, test->mask, test->value);
    return SCMP_CMP64(test->argument, test->kind == TEST_ABOVE ? SCMP_CMP_GT : SCMP_CMP_NE,
                      test->value, 0);
}

static void print_op(struct sock_filter op)
{
    printf("    { %#x, %u, %u, %#x },\n", op.code, op.jt, op.jf, op.k);
}

/* For another architecture libseccomp takes only calls that it can name, so a newer one is tested
 * ahead of its program. Returns how many instructions it printed. */
static unsigned print_test(int number, uint32_t action)
{
    print_op((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)); /* seccomp_data.nr */
    print_op((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, 1));
    print_op((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action));
    return 3;
}

/* Returns how many instructions it printed. */
static unsigned add_rule(scmp_filter_ctx context, const struct filter_rule *rule, uint32_t action)
{
    bool is_foreign = seccomp_arch_exist(context, SCMP_ARCH_NATIVE) != 0;
    struct scmp_arg_cmp comparisons[FILTER_TESTS_MAX];
    char *names = strdup(rule->syscalls), *rest = names;
    unsigned count = 0, printed = 0;

    for (; count < FILTER_TESTS_MAX && rule->tests[count].kind != TEST_NONE; count++)
        comparisons[count] = comparison(&rule->tests[count]);
    for (const char *name; (name = strsep(&rest, " "));) {
        int number = newer_syscall(name);

        if (number >= 0 && is_foreign && count == 0) {
            printed += print_test(number, action);
            continue;
        }
        if (number < 0)
            number = seccomp_syscall_resolve_name(name);
        if (number == __NR_SCMP_ERROR)
            errx(1, "libseccomp does not know %s", name);
        check(seccomp_rule_add_array(context, action, number, count, comparisons), name);
    }
    free(names);
    return printed;
}

static uint32_t action_of(const struct filter_rule *rule, bool allow_list)
{
    if (rule->error)
        return SCMP_ACT_ERRNO(rule->error == IGNORED ? 0 : (uint32_t)rule->error);
    return allow_list ? SCMP_ACT_ALLOW : SCMP_ACT_NOTIFY;
}

/* How many instructions refuse other architectures' entry points, and load the call's number. */
static unsigned preamble_length(const struct sock_filter *code)
{
    unsigned length = 3;

    if (code[0].k != offsetof(struct seccomp_data, arch) ||
        code[2].code != (BPF_LD | BPF_W | BPF_ABS) ||
        code[2].k != offsetof(struct seccomp_data, nr))
        return 0;
    while (BPF_CLASS(code[length].code) == BPF_JMP && code[length].k >= X32_BIT)
        length++;
    return length;
}

/* Returns how many instructions it printed. A program that follows another may skip `*preamble`. */
static unsigned print_filter(enum filter filter, uint32_t architecture, unsigned *preamble)
{
    bool allow_list = (1u << filter) & ALLOW_LISTS;
    scmp_filter_ctx context = seccomp_init(allow_list ? SCMP_ACT_ERRNO(EPERM) : SCMP_ACT_ALLOW);
    static struct sock_filter code[BPF_MAXINSNS];
    FILE *exported = tmpfile();
    unsigned count = 0;

    if (!context || !exported)
        err(1, "cannot start");
    check(seccomp_arch_remove(context, SCMP_ARCH_NATIVE), "architecture");
    check(seccomp_arch_add(context, architecture), "architecture");
    check(seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)), "attribute");
    check(seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE), "attribute");
    for (size_t i = 0; i < sizeof(filter_rules) / sizeof(*filter_rules); i++)
        if (filter_rules[i].filters & (1u << filter))
            count += add_rule(context, &filter_rules[i], action_of(&filter_rules[i], allow_list));
    check(seccomp_export_bpf(context, fileno(exported)), "export");
    rewind(exported);
    size_t length = filter_shrink(code, fread(code, sizeof(*code), BPF_MAXINSNS, exported));
    *preamble = count ? 0 : preamble_length(code);
    for (size_t i = 0; i < length; i++, count++)
        print_op(code[i]);
    fclose(exported);
    seccomp_release(context);
    return count;
}

static void print_numbers(const char *name, const unsigned *numbers, size_t count)
{
    printf("static const unsigned %s[] = {", name);
    for (size_t i = 0; i < count; i++)
        printf(" %u,", numbers[i]);
    puts(" };");
}

int main(int argc, char **argv)
{
    uint32_t architecture = argc == 2 ? seccomp_arch_resolve_name(argv[1]) : 0;
    unsigned starts[FILTER_COUNT + 1] = { 0 }, preambles[FILTER_COUNT];

    if (architecture != SCMP_ARCH_X86_64 && architecture != SCMP_ARCH_AARCH64)
        errx(2, "usage: filter-generator x86_64|aarch64");

    /* The rules must not depend on the kernel that builds them. */
    check(seccomp_api_set(6), "API level");
    puts("static const struct sock_filter filter_code[] = {");
    for (enum filter filter = 0; filter < FILTER_COUNT; filter++)
        starts[filter + 1] =
            starts[filter] + print_filter(filter, architecture, &preambles[filter]);
    puts("};");
    print_numbers("filter_starts", starts, FILTER_COUNT + 1);
    print_numbers("filter_preambles", preambles, FILTER_COUNT);
    return fflush(stdout) != 0;
}
