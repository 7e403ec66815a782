/* Walks filter_expectations.h and filter_rules.h against the kernel. Beneath the filter on trial
 * lies a backstop that fails every marked call with EDOM. The newest filter's errno wins, so EDOM
 * means "let through", and no call is ever carried out. */
#include <linux/filter.h>
#include <pthread.h>
#include <seccomp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/confine/filter_rules.h"
#include "init/os/notify.h"
#include "policy/util/lists.h"
#include "tests/unit/filter_expectations.h"
#include "tests/unit/unit.h"

#define MARK       0x5eedface
#define TRAPPED    ERANGE
#define TRIALS_MAX 8192
#define LAST_CALL  480
#define JUNK       ((uint64_t)0xdead << 32)

struct trial {
    long number;
    uint64_t arguments[5];
    const struct expectation *expected; /* or NULL */
    int result;
};

static struct trial *trials; /* shared with the child that makes the calls */
static size_t trial_count;
static struct ports numbers[COUNT_OF(filter_rules)];

static bool passes(const struct filter_test *test, const uint64_t *arguments)
{
    uint64_t value = arguments[test->argument];

    return test->kind == TEST_NONE     ? true
           : test->kind == TEST_MASKED ? (value & test->mask) == test->value
           : test->kind == TEST_ABOVE  ? value > test->value
                                       : value != test->value;
}

static bool matches(size_t row, const struct trial *trial)
{
    bool all = ports_has(&numbers[row], (uint16_t)(trial->number + 1));

    for (size_t i = 0; i < FILTER_TESTS_MAX; i++)
        all = all && passes(&filter_rules[row].tests[i], trial->arguments);
    return all;
}

/* Where rows overlap, any of their answers will do. */
static bool is_as_the_table_says(enum filter filter, const struct trial *trial)
{
    bool matched = false;

    for (size_t row = 0; row < COUNT_OF(filter_rules); row++) {
        if (!(filter_rules[row].filters & (1u << filter)) || !matches(row, trial))
            continue;
        if (trial->result == (filter_rules[row].error ? filter_rules[row].error : LET_THROUGH))
            return true;
        matched = true;
    }
    return !matched && trial->result == ((1u << filter) & ALLOW_LISTS ? EPERM : LET_THROUGH);
}

static bool is_expected_of(enum filter filter, const struct trial *trial)
{
    return trial->expected && trial->expected->filters & (1u << filter);
}

static bool is_as_expected(enum filter filter, const struct trial *trial)
{
    return !is_expected_of(filter, trial) || trial->result == trial->expected->result;
}

static void add(struct trial trial)
{
    assert_true(trial_count < TRIALS_MAX);
    trials[trial_count++] = trial;
}

/* A call that matches the row; then that call with junk in, and a near miss on, each argument. */
static void add_trials(const struct filter_rule *rule, long number)
{
    const struct filter_test *end = rule->tests + FILTER_TESTS_MAX;
    struct trial hit = { .number = number };

    for (const struct filter_test *test = rule->tests; test < end && test->kind; test++)
        hit.arguments[test->argument] |= test->value + (test->kind != TEST_MASKED);
    add(hit);
    for (const struct filter_test *test = rule->tests; test < end && test->kind; test++) {
        struct trial junk = hit, miss = hit;

        junk.arguments[test->argument] |= JUNK;
        miss.arguments[test->argument] =
            test->kind == TEST_MASKED ? hit.arguments[test->argument] ^ (test->mask & -test->mask)
                                      : test->value;
        add(junk);
        add(miss);
    }
}

/* Each plus one, since 0 is a call too. Those that this architecture lacks are left out. */
static struct ports resolve(const char *syscalls)
{
    AUTO_STRINGS struct strings names = { 0 };
    struct ports found = { 0 };

    strings_split(&names, syscalls, " ");
    for (size_t i = 0; i < names.count; i++) {
        int number = newer_syscall(names.items[i]);

        if (number < 0)
            number = seccomp_syscall_resolve_name(names.items[i]);

        if (number == __NR_SCMP_ERROR)
            fail_msg("there is no call named %s", names.items[i]);
        if (number >= 0)
            ports_add(&found, (uint16_t)(number + 1));
    }
    return found;
}

static void add_expected(const struct expectation *expected)
{
    struct ports calls = resolve(expected->syscalls);
    struct trial trial = { .expected = expected };

    memcpy(trial.arguments, expected->arguments, sizeof(trial.arguments));
    for (size_t i = 0; i < calls.count; i++) {
        trial.number = calls.items[i] - 1;
        add(trial);
    }
    free(calls.items);
}

static int set_up(void **state)
{
    (void)state;
    trials = mmap(NULL, TRIALS_MAX * sizeof(*trials), PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(trials != MAP_FAILED);

    /* The gap holds only the uprobe calls, which no filter sees. */
    for (long number = 0; number <= LAST_CALL; number++)
        if (number < 335 || number > 423)
            add((struct trial){ .number = number });
    for (size_t row = 0; row < COUNT_OF(filter_rules); row++) {
        numbers[row] = resolve(filter_rules[row].syscalls);
        for (size_t i = 0; i < numbers[row].count; i++)
            add_trials(&filter_rules[row], numbers[row].items[i] - 1);
    }
    for (size_t i = 0; i < COUNT_OF(expectations); i++)
        add_expected(&expectations[i]);
    return 0;
}

static int load_backstop(uint32_t action)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[5])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MARK, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT_OF(code), code });
}

static void make_calls(void)
{
    for (struct trial *trial = trials; trial < trials + trial_count; trial++) {
        const uint64_t *a = trial->arguments;

        trial->result =
            syscall(trial->number, a[0], a[1], a[2], a[3], a[4], (long)MARK) ? errno : NO_EFFECT;
    }
    syscall(SYS_exit_group, 0, 0, 0, 0, 0, 0);
}

static void await_calls(pid_t pid)
{
    int status;

    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

static void try_each_filter(bool (*is_right)(enum filter, const struct trial *))
{
    for (enum filter filter = 0; filter < FILTER_COUNT; filter++) {
        if (FILTER_TRAPS & 1u << filter)
            continue; /* The backstop's errno outranks a trap. */
        pid_t pid = fork();
        if (pid == 0 && (load_backstop(SECCOMP_RET_ERRNO | LET_THROUGH) || filter_load(filter) < 0))
            _exit(1);
        if (pid == 0)
            make_calls();
        await_calls(pid);
        for (const struct trial *trial = trials; trial < trials + trial_count; trial++)
            if (!is_right(filter, trial))
                fail_msg("filter %d gave errno %d to call %ld (%#lx, %#lx, %#lx)", filter,
                         trial->result, trial->number, trial->arguments[0], trial->arguments[1],
                         trial->arguments[2]);
    }
}

static void each_filter_does_what_its_rows_say(void **state)
{
    (void)state;
    try_each_filter(is_as_the_table_says);
}

static void each_filter_does_what_is_expected(void **state)
{
    (void)state;
    try_each_filter(is_as_expected);
}

/* Whether an expectation of this call would fail without the row. */
static bool is_pinned(size_t row, enum filter filter, long number)
{
    for (const struct trial *trial = trials; trial < trials + trial_count; trial++) {
        bool alone = trial->number == number && is_expected_of(filter, trial);

        for (size_t other = 0; alone && other < COUNT_OF(filter_rules); other++)
            if (filter_rules[other].filters & (1u << filter))
                alone = matches(other, trial) == (other == row);
        if (alone)
            return true;
    }
    return false;
}

static void no_row_could_be_deleted_unnoticed(void **state)
{
    (void)state;
    for (size_t row = 0; row < COUNT_OF(filter_rules); row++) {
        const struct filter_rule *rule = &filter_rules[row];

        for (enum filter filter = 0; filter < FILTER_COUNT; filter++) {
            if ((FILTER_TRAPS & 1u << filter) || !(rule->filters & (1u << filter)))
                continue;
            for (size_t i = 0; i < numbers[row].count; i++)
                if (!is_pinned(row, filter, numbers[row].items[i] - 1))
                    fail_msg(
                        "filter_expectations.h needs a line for call %d in filter %d that only "
                        "row %zu decides: \"%s\", whose first test is of %#x",
                        numbers[row].items[i] - 1, filter, row, rule->syscalls,
                        rule->tests[0].value);
        }
    }
}

static void *answer_traps(void *listener)
{
    struct seccomp_notif call;

    while (atomic_load((atomic_int *)listener) < 0)
        continue;
    while (notify_receive(atomic_load((atomic_int *)listener), &call) == 0)
        notify_answer(atomic_load((atomic_int *)listener), call.id, -TRAPPED);
    return NULL;
}

/* This backstop ranks below a trap. With no tracer, it gives ENOSYS. */
static void make_calls_with_traps(unsigned refusing, unsigned traps)
{
    static atomic_int listener = -1;
    pthread_t thread;

    if (pthread_create(&thread, NULL, answer_traps, &listener) || load_backstop(SECCOMP_RET_TRACE))
        _exit(1);
    listener = filter_load_set(refusing, traps);
    if (listener < 0)
        _exit(1);
    make_calls();
}

/* The first filter that has a row for the call decides it. */
static bool is_as_the_sets_say(unsigned refusing, unsigned traps, const struct trial *trial)
{
    for (unsigned turn = 0; turn < 2 * FILTER_COUNT; turn++) {
        unsigned filter =
            1u << turn % FILTER_COUNT & (turn < FILTER_COUNT ? refusing & ~traps : traps);
        bool matched = false;

        for (size_t row = 0; row < COUNT_OF(filter_rules); row++) {
            int error = filter & traps & FILTER_REFUSALS ? 0 : filter_rules[row].error;

            if (!(filter_rules[row].filters & filter) || !matches(row, trial))
                continue;
            if (trial->result == (error ? error : TRAPPED))
                return true;
            matched = true;
        }
        if (matched)
            return false;
    }
    return trial->result == ENOSYS;
}

static void joined_filters_refuse_first_and_then_trap(void **state)
{
    static const unsigned sets[][2] = {
        { 0, FILTER_BIT(TRAP_SOCKET) },
        { 0, FILTER_BIT(TRAP_DIRECT) },
        { IN(GUARDED) | FILTER_REFUSALS, IN(TRAP_SOCKET) | IN(TRAP_DIRECT) | IN(TRAP_TMPFILE) },
        { IN(OFFLINE) | IN(LISTENER) | IN(TRUNCATE) | FILTER_REFUSALS,
          FILTER_REFUSALS | IN(TRAP_UNIX) | IN(TRAP_TMPFILE) | IN(TRAP_SHM) },
        { IN(DIRECT) | IN(OPENAT2) | IN(FORK) | IN(MEMFD), IN(TRAP_WRITES) | IN(TRAP_READS) },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        pid_t pid = fork();

        if (pid == 0)
            make_calls_with_traps(sets[i][0], sets[i][1]);
        await_calls(pid);
        for (const struct trial *trial = trials; trial < trials + trial_count; trial++)
            if (!is_as_the_sets_say(sets[i][0], sets[i][1], trial))
                fail_msg("set %zu gave errno %d to call %ld (%#lx, %#lx, %#lx)", i, trial->result,
                         trial->number, trial->arguments[0], trial->arguments[1],
                         trial->arguments[2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_filter_does_what_its_rows_say),
        cmocka_unit_test(each_filter_does_what_is_expected),
        cmocka_unit_test(no_row_could_be_deleted_unnoticed),
        cmocka_unit_test(joined_filters_refuse_first_and_then_trap),
    };

    return cmocka_run_group_tests(tests, set_up, NULL);
}
