#include "init/cli/watch.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "init/cli/client.h"
#include "init/cli/operate.h"
#include "init/cli/page.h"
#include "init/log/log.h"
#include "init/log/refuse.h"

struct watch {
    bool takes_answers;
    uint64_t prompted;   /* the question that is on the screen, or 0 */
    bool has_changed;    /* An app can withdraw its question, and the next line may be for that. */
    struct node *status; /* as of the last change: init may be gone at the end */
};

static void print_line(enum style style, const char *app, const char *word, const char *text)
{
    struct page page = { .fd = STDOUT_FILENO };
    time_t now = time(NULL);
    char clock[sizeof("00:00:00")];

    strftime(clock, sizeof(clock), "%T", localtime(&now));
    page_add(&page, PLAIN, "%s %s ", clock, app);
    page_add(&page, style, "%s", word);
    page_line(&page, PLAIN, "%s", text);
    page_print(&page);
}

static void print_event(const struct watch_event *event)
{
    static const struct {
        const char *word;
        enum style style;
    } kinds[WATCH_KIND_COUNT] = {
        [WATCH_ALLOWED] = { "allowed ", GOOD }, [WATCH_DENIED] = { "denied ", BAD },
        [WATCH_ASKED] = { "asks ", CAUTION },   [WATCH_ANSWERED] = { "", PLAIN },
        [WATCH_CHANGED] = { "", PLAIN },
    };
    AUTO_FREE char *text = event->id ? xformat("%s (question %" PRIu64 ")", event->text, event->id)
                                     : xstrdup(event->text);

    if (event->missed)
        log_warning(NULL, "%" PRIu32 " lines came too fast, and are left out", event->missed);
    print_line(kinds[event->kind].style, event->app, kinds[event->kind].word, text);
}

/* Init's list decides, so a lost event or another operator's answer does no harm. What was typed
 * before a question was shown is no answer to it. */
static void prompt(struct watch *watch)
{
    AUTO_NODE struct node *list = client_try(&(struct query){ .verb = CONTROL_PENDING });
    const struct node *first = node_count(list) ? list->items[0] : NULL;
    uint64_t id = (uint64_t)node_number(first, "id");
    struct page page = { .fd = STDOUT_FILENO };

    if (id == watch->prompted)
        return;
    watch->has_changed |= watch->prompted != 0;
    watch->prompted = id;
    if (!first)
        return;
    tcflush(STDIN_FILENO, TCIFLUSH);
    page_line(&page, CAUTION, "Let %s have %s (question %" PRIu64 ")? Type once, always or no.",
              node_string(first, "app"), node_string(first, "request"), id);
    page_print(&page);
}

/* Returns false at the end of input. */
static bool take_answer(struct watch *watch)
{
    static const struct {
        const char *word;
        enum control_verb verb;
    } answers[] = { { "once", CONTROL_APPROVE },
                    { "always", CONTROL_APPROVE_ALWAYS },
                    { "no", CONTROL_REJECT } };
    char line[64] = "";

    if (read(STDIN_FILENO, line, sizeof(line) - 1) <= 0)
        return false;
    line[strcspn(line, " \r\n")] = '\0';
    if (watch->has_changed) {
        log_warning(NULL, "the question has changed, so that answer is not taken");
        line[0] = '\0';
    }
    watch->has_changed = false;
    for (size_t i = 0; i < COUNT_OF(answers) && watch->prompted && *line; i++)
        if (starts_with(answers[i].word, line))
            operate_answer(&(struct query){
                .verb = answers[i].verb, .id = watch->prompted, .may_be_refused = true });
    watch->prompted = 0;
    prompt(watch);
    return true;
}

static void refresh_status(struct watch *watch)
{
    struct node *status = client_try(&(struct query){ .verb = CONTROL_STATUS });

    if (status) {
        node_free(watch->status);
        watch->status = status;
    }
}

static void print_pending(void)
{
    AUTO_NODE struct node *list = client_try(&(struct query){ .verb = CONTROL_PENDING });

    for (size_t i = 0; i < node_count(list); i++) {
        AUTO_FREE char *text =
            xformat("%s (question %" PRId64 ")", node_string(list->items[i], "request"),
                    node_number(list->items[i], "id"));

        print_line(CAUTION, node_string(list->items[i], "app"), "asks ", text);
    }
}

/* Returns false once init has gone. */
static bool take_event(struct watch *watch, int session)
{
    struct watch_event event;

    if (recv(session, &event, sizeof(event), 0) != sizeof(event) || event.kind >= WATCH_KIND_COUNT)
        return false;
    event.app[sizeof(event.app) - 1] = '\0';
    event.text[sizeof(event.text) - 1] = '\0';
    if (event.kind == WATCH_CHANGED || event.missed)
        refresh_status(watch);
    print_event(&event);
    if (watch->takes_answers && (event.id || event.missed))
        prompt(watch);
    return true;
}

static void print_manifest_lines(const struct node *changes)
{
    AUTO_STRINGS struct strings apps = { 0 };
    struct page page = { .fd = STDOUT_FILENO };

    for (size_t i = 0; i < node_count(changes); i++)
        if (streq(node_string(changes->items[i], "change"), "granted"))
            strings_add(&apps, node_string(changes->items[i], "app"));
    strings_sort_unique(&apps);
    for (size_t i = 0; i < apps.count; i++) {
        page_break(&page);
        page_line(&page, STRONG, "# To keep these grants, add them to the manifest of %s.",
                  apps.items[i]);
        page_line(&page, PLAIN, "capabilities:");
        for (size_t j = 0; j < changes->count; j++) {
            const struct node *change = changes->items[j];
            AUTO_TEXT struct text quoted = { 0 };

            json_string(&(struct json){ .out = &quoted }, NULL, node_string(change, "capability"));
            if (streq(node_string(change, "app"), apps.items[i]) &&
                streq(node_string(change, "change"), "granted"))
                page_line(&page, PLAIN, "  - %s", quoted.data);
        }
    }
    page_print(&page);
}

int mode_watch(const struct invocation *invocation)
{
    struct watch watch = { .takes_answers = isatty(STDIN_FILENO) };
    AUTO_CLOSE int session = -1;
    sigset_t stops;

    (void)invocation;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    AUTO_CLOSE int signals = must(signalfd(-1, &stops, SFD_CLOEXEC), "watch signals");
    AUTO_NODE struct node *answer =
        client_ask(&(struct query){ .verb = CONTROL_WATCH, .session = &session });
    if (node_number(answer, "brokerIsRemote"))
        log_warning(
            "run this where --serve-egress runs",
            "this container's broker is outside it, so only questions about commands show here");
    refresh_status(&watch);
    log_info("watching; end with Ctrl-C");
    print_pending();
    if (watch.takes_answers)
        prompt(&watch);

    struct pollfd sources[] = { { session, POLLIN, 0 },
                                { watch.takes_answers ? STDIN_FILENO : -1, POLLIN, 0 },
                                { signals, POLLIN, 0 } };
    for (bool goes_on = true; goes_on;) {
        if (poll(sources, COUNT_OF(sources), -1) < 0)
            continue;
        if (sources[2].revents)
            goes_on = false;
        else
            goes_on = sources[1].revents ? take_answer(&watch) : take_event(&watch, session);
    }
    refresh_status(&watch);
    print_manifest_lines(node_get(watch.status, "changes"));
    node_free(watch.status);
    return EXIT_YES;
}
