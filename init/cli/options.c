#include "init/cli/options.h"

#include <stdlib.h>

#include "init/os/env.h"
#include "policy/protect_sets.h"

#define USUAL_GRACE 8.0       /* inside Docker's 10 s */
#define MEMORY_MIN  (1 << 20) /* A smaller number has lost its unit. */

/* clang-format off */
const struct mode modes[MODE_COUNT] = {
    [MODE_BOOT] = { NULL, "[--] [COMMAND...]", 0, 0, "Boot the app under its policy" },
    [MODE_CONTAINMENT] = { "--containment", "MODE -- COMMAND...", 1, 0, "Confine one command; no manifest, container or root" },
    [MODE_EXEC] = { "--exec", "-- COMMAND...", 0, 0, "Run a command under a running app's policy" },
    [MODE_LEARN] = { "--learn", "-- COMMAND...", 0, 0, "Run a trusted command; print the manifest it needs" },
    [MODE_CHECK] = { "--check-policy", "[FILE...]", 0, SIZE_MAX, "Validate manifests and policies" },
    [MODE_COMPILE] = { "--compile-policy", "[MANIFEST]", 0, 1, "Write capability-policy.json" },
    [MODE_DESCRIBE] = { "--describe", "", 0, 0, "Say what may be written, read, reached and run" },
    [MODE_WHY] = { "--why", "REQUEST", 1, 0, "Say whether one request is allowed, and why" },
    [MODE_DOCTOR] = { "--doctor", "", 0, 0, "Try each guarantee on this kernel" },
    [MODE_STATUS] = { "--status", "", 0, 0, "Show apps and services; exit 0 when healthy" },
    [MODE_METRICS] = { "--metrics", "", 0, 0, "Print counters in Prometheus's text format" },
    [MODE_RPC] = { "--rpc", "APP", 1, 0, "Relay stdin and stdout to an app's RPC socket" },
    [MODE_PUBLISH] = { "--publish", "TOPIC JSON", 2, 0, "Send an event on the bus" },
    [MODE_SUBSCRIBE] = { "--subscribe", "TOPIC", 1, 0, "Print a topic's events, one a line" },
    [MODE_PENDING] = { "--pending", "", 0, 0, "List what waits for approval" },
    [MODE_APPROVE] = { "--approve", "ID", 1, 0, "Let a waiting request through" },
    [MODE_REJECT] = { "--reject", "ID", 1, 0, "Refuse a waiting request" },
    [MODE_GRANT] = { "--grant", "CAPABILITY", 1, 0, "Give a running app a host, range or GitHub scope" },
    [MODE_REVOKE] = { "--revoke", "CAPABILITY", 1, 0, "Take one away, and end its open connections" },
    [MODE_RELOAD] = { "--reload", "", 0, 0, "Read the credentials in the secrets files again" },
    [MODE_WATCH] = { "--watch", "", 0, 0, "Follow decisions, and answer questions" },
    [MODE_SERVE_EGRESS] = { "--serve-egress", "SOCKET", 1, 0, "Run the broker alone, outside the container" },
    [MODE_HELP] = { "--help", "", 0, 0, "Print this" },
    [MODE_VERSION] = { "--version", "", 0, 0, "Print the version and the linked libraries" },
};

enum option_id {
    OPTION_POLICY, OPTION_MANIFEST, OPTION_ALLOW, OPTION_HIDE,
    OPTION_READONLY, OPTION_PROTECT, OPTION_CHANGES, OPTION_USER, OPTION_ENV,
    OPTION_WITH, OPTION_SHOW, OPTION_CACHE, OPTION_KEEP_GROUPS, OPTION_CWD, OPTION_BERTH,
    OPTION_PROXY_ONLY, OPTION_BEST_EFFORT, OPTION_GRACE, OPTION_TIMEOUT, OPTION_MEMORY, OPTION_MAX_OUTPUT, OPTION_SPILL,
    OPTION_SERVICES, OPTION_AUDIT_LOG, OPTION_LOG_FORMAT, OPTION_TRACE, OPTION_APP, OPTION_OUTPUT, OPTION_STRICT,
    OPTION_ALWAYS, OPTION_FOR, OPTION_ASK, OPTION_QUIET, OPTION_JSON, OPTION_COUNT,
};

#define IN(mode)  (1u << MODE_##mode)
#define EXPLAINS  (IN(DESCRIBE) | IN(WHY))
#define CONFINES  (IN(BOOT) | IN(CONTAINMENT) | EXPLAINS)
#define WRAPS     (IN(CONTAINMENT) | IN(EXEC))
#define RUNS      (IN(BOOT) | WRAPS | IN(LEARN) | IN(SERVE_EGRESS))
#define HAS_FILES (IN(BOOT) | IN(CHECK) | IN(COMPILE) | IN(SERVE_EGRESS) | EXPLAINS)
#define REPORTS   (WRAPS | EXPLAINS | IN(CHECK) | IN(COMPILE) | IN(DOCTOR) | IN(STATUS) | IN(PENDING))

const struct option options[OPTION_COUNT + 1] = {
    [OPTION_POLICY] = { "--policy", "FILE", HAS_FILES, "In place of .berth/capability-policy.json" },
    [OPTION_MANIFEST] = { "--manifest", "FILE", HAS_FILES | IN(LEARN) | IN(CONTAINMENT), "In place of berth.yml, or with --containment" },
    [OPTION_ALLOW] = { "--allow", "CAPABILITY", CONFINES | IN(CHECK) | IN(SERVE_EGRESS), "Grant more; any absolute path; repeatable" },
    [OPTION_HIDE] = { "--hide", "PATH", CONFINES, "Make a file or folder unreadable; repeatable" },
    [OPTION_READONLY] = { "--readonly", "PATH", CONFINES, "Take a path out of the write grants; repeatable" },
    [OPTION_PROTECT] = { "--protect", "SET", CONFINES, "Protect the paths of git, tools or env; repeatable" },
    [OPTION_CHANGES] = { "--changes", "FILE", IN(BOOT) | IN(CONTAINMENT), "List what the run made, changed and removed" },
    [OPTION_USER] = { "--user", "UID[:GID]", IN(BOOT) | EXPLAINS, "Run a single app as this user, not as 10000" },
    [OPTION_ENV] = { "--env", "NAME[=VALUE]", CONFINES | IN(EXEC), "Set a variable, or leave one as it is; repeatable" },
    [OPTION_WITH] = { "--with", "NAME", IN(CONTAINMENT) | EXPLAINS, "Grant what git or ssh-agent needs; repeatable" },
    [OPTION_SHOW] = { "--show", "PATH", IN(CONTAINMENT) | EXPLAINS, "Do not hide this credential store; repeatable" },
    [OPTION_CACHE] = { "--cache", "DIR", IN(CONTAINMENT) | EXPLAINS, "Keep the tools' caches here for the next run" },
    [OPTION_KEEP_GROUPS] = { "--keep-groups", NULL, IN(BOOT) | EXPLAINS, "Let the apps keep the container's extra groups" },
    [OPTION_CWD] = { "--cwd", "DIR", IN(EXEC), "Run the command in this folder, not the app's" },
    [OPTION_BERTH] = { "--berth", NULL, IN(BOOT) | EXPLAINS, "Behave as Berth's newest entrypoint does" },
    [OPTION_PROXY_ONLY] = { "--proxy-only", NULL, CONFINES | IN(LEARN), "No direct connections or DNS: only the proxy works" },
    [OPTION_BEST_EFFORT] = { "--best-effort", NULL, CONFINES | IN(SERVE_EGRESS), "Run on a weaker kernel, and print what is lost" },
    [OPTION_GRACE] = { "--grace", "TIME", RUNS, "From TERM to KILL (8s)" },
    [OPTION_TIMEOUT] = { "--timeout", "TIME", RUNS, "End the run after this long, with exit 124" },
    [OPTION_MEMORY] = { "--memory", "SIZE", WRAPS | EXPLAINS, "Limit the command and all it starts, as in 512m" },
    [OPTION_MAX_OUTPUT] = { "--max-output", "BYTES", WRAPS, "Pass on only this much of each stream" },
    [OPTION_SPILL] = { "--spill", "FILE", WRAPS, "Keep all of the output in this file" },
    [OPTION_SERVICES] = { "--services", "FILE", IN(BOOT) | EXPLAINS, "In place of /etc/agent-init/services.yml" },
    [OPTION_AUDIT_LOG] = { "--audit-log", "FILE", IN(BOOT) | IN(CONTAINMENT) | IN(SERVE_EGRESS), "Append boots, exits and decisions as JSON lines" },
    [OPTION_LOG_FORMAT] = { "--log-format", "NAME", IN(BOOT) | IN(CONTAINMENT) | IN(SERVE_EGRESS), "Choose the log's form: berth, or text for a person" },
    [OPTION_TRACE] = { "--trace-denials", NULL, IN(BOOT) | WRAPS, "Log each denied call, and what would allow it" },
    [OPTION_APP] = { "--app", "NAME", IN(EXEC) | IN(GRANT) | IN(REVOKE) | EXPLAINS, "Choose among several apps (the first)" },
    [OPTION_OUTPUT] = { "-o", "FILE", IN(COMPILE), "Where the policy goes; - is stdout" },
    [OPTION_STRICT] = { "--strict", NULL, IN(CHECK) | IN(COMPILE), "Fail on warnings too" },
    [OPTION_ALWAYS] = { "--always", NULL, IN(APPROVE), "Approve the same request until the container stops" },
    [OPTION_FOR] = { "--for", "TIME", IN(GRANT), "Revoke the grant after this long" },
    [OPTION_ASK] = { "--ask", NULL, IN(BOOT), "Ask the operator about a host that is not granted" },
    [OPTION_QUIET] = { "--quiet", NULL, ~0u, "Print only warnings and errors" },
    [OPTION_JSON] = { "--json", NULL, REPORTS, "Print the result as JSON" },
};
/* clang-format on */

struct parser {
    struct invocation *out;
    char *const *next;
    uint64_t given; /* a bit for each option */
};

static PRINTF(3, 4) void fault(struct invocation *out, const char *fix, const char *format, ...)
{
    struct text cause = { 0 };
    va_list args;

    if (out->fault)
        return;
    va_start(args, format);
    text_vprintf(&cause, format, args);
    va_end(args);
    out->fault = text_take(&cause);
    out->fix = xstrdup(fix);
}

static void read_time(struct invocation *out, const char *flag, const char *value, double *seconds,
                      bool may_be_zero)
{
    if (!parse_duration(value, seconds) || (*seconds == 0 && !may_be_zero))
        fault(out, "write it like 500ms, 30s, 5m or 2h", "%s \"%s\" is not a length of time%s",
              flag, value, may_be_zero ? "" : " above zero");
}

static void read_memory(struct invocation *out, const char *value)
{
    if (!parse_size(value, &out->settings.memory) || out->settings.memory < MEMORY_MIN)
        fault(out, "write it like 512m or 2g", "--memory \"%s\" is not a size of at least 1m",
              value);
}

static void read_user(struct invocation *out, const char *value)
{
    struct settings *settings = &out->settings;

    settings->has_user = true;
    if (!parse_user(value, &settings->uid, &settings->gid))
        fault(out, "write numbers, like 1000 or 1000:1000", "--user \"%s\" is not UID[:GID]",
              value);
    else if (settings->uid == 0 || settings->gid == 0)
        fault(out, "choose another number, and chown the files to it",
              "--user %s would give the app root's files", value);
}

static void read_variable(struct invocation *out, const char *value)
{
    AUTO_FREE char *name = xstrndup(value, strcspn(value, "="));

    if (!is_variable_name(name))
        fault(out, "write NAME or NAME=VALUE", "--env takes the name of a variable");
    strings_add(&out->settings.keep_env, name);
    if (strchr(value, '='))
        strings_add(&out->settings.set_env, value);
}

static void read_with(struct invocation *out, const char *value)
{
    if (streq(value, "git"))
        out->settings.with_git = true;
    else if (streq(value, "ssh-agent"))
        out->settings.with_agent = true;
    else
        fault(out, "use git or ssh-agent", "--with does not know \"%s\"", value);
}

static void read_log_format(struct invocation *out, const char *source, const char *value)
{
    out->settings.log_is_text = streq(value, "text");
    if (!out->settings.log_is_text && !streq(value, "berth"))
        fault(out, "use berth or text", "%s does not know \"%s\"", source, value);
}

static void apply(struct invocation *out, enum option_id id, const char *value)
{
    struct settings *settings = &out->settings;
    const char **const names[OPTION_COUNT] = {
        [OPTION_POLICY] = &settings->policy_path,
        [OPTION_MANIFEST] = &settings->manifest_path,
        [OPTION_CHANGES] = &settings->changes_path,
        [OPTION_SPILL] = &settings->spill_path,
        [OPTION_SERVICES] = &settings->services_path,
        [OPTION_AUDIT_LOG] = &settings->audit_path,
        [OPTION_CWD] = &settings->folder,
        [OPTION_CACHE] = &settings->cache_path,
        [OPTION_APP] = &out->app,
        [OPTION_OUTPUT] = &out->output,
    };
    struct strings *const lists[OPTION_COUNT] = {
        [OPTION_ALLOW] = &settings->allow,     [OPTION_HIDE] = &settings->hide,
        [OPTION_PROTECT] = &settings->protect, [OPTION_READONLY] = &settings->readonly,
        [OPTION_SHOW] = &settings->show,
    };
    bool *const switches[OPTION_COUNT] = {
        [OPTION_PROXY_ONLY] = &settings->proxy_only,
        [OPTION_BEST_EFFORT] = &settings->best_effort,
        [OPTION_BERTH] = &settings->like_berth,
        [OPTION_KEEP_GROUPS] = &settings->keep_groups,
        [OPTION_TRACE] = &settings->trace,
        [OPTION_QUIET] = &settings->quiet,
        [OPTION_JSON] = &settings->json,
        [OPTION_MAX_OUTPUT] = &settings->caps_output,
        [OPTION_STRICT] = &out->strict,
        [OPTION_ASK] = &settings->ask,
        [OPTION_ALWAYS] = &out->always,
    };

    if (names[id])
        *names[id] = value;
    if (lists[id])
        strings_add(lists[id], value);
    if (switches[id])
        *switches[id] = true;
    if (id == OPTION_USER)
        read_user(out, value);
    else if (id == OPTION_GRACE)
        read_time(out, options[id].flag, value, &settings->grace, true);
    else if (id == OPTION_FOR)
        read_time(out, options[id].flag, value, &out->grant_time, false);
    else if (id == OPTION_TIMEOUT)
        read_time(out, options[id].flag, value, &settings->timeout, false);
    else if (id == OPTION_MAX_OUTPUT && !parse_number(value, INT64_MAX, &settings->max_output))
        fault(out, "write a number of bytes, like 65536", "--max-output \"%s\" is not a number",
              value);
    else if (id == OPTION_MEMORY)
        read_memory(out, value);
    else if (id == OPTION_LOG_FORMAT)
        read_log_format(out, options[id].flag, value);
    else if (id == OPTION_ENV)
        read_variable(out, value);
    else if (id == OPTION_WITH)
        read_with(out, value);
}

/* `attached` is what followed an = in the flag's own word, until it is used. */
static const char *take_value(struct parser *parser, const char *flag, const char *names,
                              const char **attached)
{
    const char *value = *attached;

    *attached = NULL;
    if (!value && *parser->next && !starts_with(*parser->next, "--"))
        value = *parser->next++;
    if (!value || !*value)
        fault(parser->out, "see agent-init --help", "%s needs %s", flag, names);
    return value ? value : "";
}

static void read_containment(struct invocation *out, const char *name)
{
    int index = word_index(name, containment_names);

    if (index < 0)
        fault(out, "use read-only, workspace-write or danger-full-access",
              "\"%s\" is not a containment mode", name);
    else if (out->settings.containment != CONTAIN_BY_POLICY)
        fault(out, "keep one", "--containment is given twice");
    else
        out->settings.containment = (enum containment)index;
}

static bool explains(enum mode_id mode)
{
    return (1u << mode) & EXPLAINS;
}

static void read_mode(struct parser *parser, enum mode_id id, const char **attached)
{
    struct invocation *out = parser->out;
    enum mode_id earlier = out->mode;

    for (unsigned i = 0; i < modes[id].required; i++) {
        const char *value = take_value(parser, modes[id].flag, modes[id].operands, attached);

        if (id == MODE_CONTAINMENT)
            read_containment(out, value);
        else
            strings_add(&out->operands, value);
    }
    if (earlier == MODE_HELP || (id == MODE_CONTAINMENT && explains(earlier)))
        return;
    if (earlier == id)
        fault(out, "keep one", "%s is given twice", modes[id].flag);
    if (earlier != MODE_BOOT && id != MODE_HELP && !(earlier == MODE_CONTAINMENT && explains(id)))
        fault(out, "keep one", "%s cannot go with %s", modes[id].flag, modes[earlier].flag);
    out->mode = id;
}

static void report_unknown(struct invocation *out, const char *flag)
{
    const char *known[MODE_COUNT + OPTION_COUNT] = { 0 };

    for (size_t i = 1; i < COUNT_OF(known); i++)
        known[i - 1] = i < MODE_COUNT ? modes[i].flag : options[i - MODE_COUNT].flag;
    const char *meant = strlen(flag) > 2 ? near_miss(flag, known) : NULL;
    AUTO_FREE char *fix =
        meant ? xformat("did you mean %s?", meant) : xstrdup("see agent-init --help");
    fault(out, fix, "unknown option %s", flag);
}

static void read_flag(struct parser *parser, const char *word)
{
    AUTO_FREE char *flag =
        streq(word, "-h") ? xstrdup("--help") : xstrndup(word, strcspn(word, "="));
    const char *attached = strchr(word, '=') ? strchr(word, '=') + 1 : NULL;
    enum option_id option = 0;
    enum mode_id mode = 0;

    while (option < OPTION_COUNT && !streq(flag, options[option].flag))
        option++;
    while (mode < MODE_COUNT && !(modes[mode].flag && streq(flag, modes[mode].flag)))
        mode++;
    if (mode < MODE_COUNT) {
        read_mode(parser, mode, &attached);
    } else if (option < OPTION_COUNT) {
        const char *name = options[option].value;

        parser->given |= (uint64_t)1 << option;
        apply(parser->out, option, name ? take_value(parser, flag, name, &attached) : "");
    } else {
        report_unknown(parser->out, flag);
    }
    if (attached)
        fault(parser->out, "remove the =", "%s takes no value", flag);
}

/* An option that did nothing would leave its user believing in a limit that is not there. */
static void check_protection(struct invocation *out)
{
    const struct settings *settings = &out->settings;

    if (settings->containment == CONTAIN_NOTHING &&
        (settings->readonly.count || settings->protect.count || settings->changes_path))
        fault(out, "use workspace-write",
              "danger-full-access has no write grants to protect or list");
    for (size_t i = 0; i < settings->protect.count; i++)
        if (!protect_set_find(settings->protect.items[i]))
            fault(out, "choose git, tools or env", "--protect \"%s\" is not a set",
                  settings->protect.items[i]);
}

static void check_combination(const struct parser *parser)
{
    struct invocation *out = parser->out;
    const struct mode *mode = &modes[out->mode];
    const char *name = mode->flag ? mode->flag : "a boot";
    bool contained = out->settings.containment != CONTAIN_BY_POLICY;

    /* An explanation takes the options of the run that it is about. */
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        if (!(parser->given >> id & 1))
            continue;
        if (!(options[id].modes & 1u << out->mode))
            fault(out, "remove it", "%s does not apply to %s", options[id].flag, name);
        else if (contained && !(options[id].modes & IN(CONTAINMENT)))
            fault(out, "remove it", "%s does not apply to --containment", options[id].flag);
        else if (!contained && options[id].modes == (IN(CONTAINMENT) | EXPLAINS))
            fault(out, "remove it", "%s applies only to --containment", options[id].flag);
    }
    if (out->settings.containment == CONTAIN_NOTHING && out->settings.manifest_path)
        fault(out, "use workspace-write", "danger-full-access cannot enforce a manifest");
    if (!contained && out->settings.keep_env.count > out->settings.set_env.count)
        fault(out, "write NAME=VALUE", "without a value, --env applies only to --containment");
    if (out->settings.containment == CONTAIN_NOTHING && out->settings.hide.count)
        fault(out, "use workspace-write", "danger-full-access cannot hide anything");
    if (out->settings.containment == CONTAIN_NOTHING && out->settings.proxy_only)
        fault(out, "use workspace-write", "danger-full-access cannot stop direct connections");
    if (!contained && explains(out->mode) && out->settings.memory)
        fault(out, "add --containment", "--memory is explained only for --containment");
    check_protection(out);
    if ((1u << out->mode & (WRAPS | IN(LEARN))) && out->settings.command.count == 0)
        fault(out, "add -- COMMAND", "%s needs a command", name);
    if (out->operands.count > mode->required &&
        out->operands.count - mode->required > mode->optional)
        fault(out, "see agent-init --help", "%s does not take \"%s\"", mode->flag,
              out->operands.items[out->operands.count - 1]);
}

/* An image chooses with a variable, since a flag in its entrypoint would not suit every mode. It is
 * not for the commands that the app goes on to contain, whose stderr is their caller's. */
static void default_log_format(const struct parser *parser)
{
    const char *value = getenv("AGENT_INIT_LOG_FORMAT");

    if (value && *value && !(parser->given >> OPTION_LOG_FORMAT & 1) &&
        (1u << parser->out->mode & (IN(BOOT) | IN(SERVE_EGRESS))))
        read_log_format(parser->out, "AGENT_INIT_LOG_FORMAT", value);
}

void options_parse(struct invocation *out, char *const *words)
{
    struct parser parser = { .out = out, .next = words };
    bool options_ended = false;

    *out = (struct invocation){ .settings = {
                                    .containment = CONTAIN_BY_POLICY,
                                    .grace = USUAL_GRACE,
                                    .best_effort = berth_waives_enforcement(),
                                    .trace = env_switch_is("AGENT_INIT_TRACE_DENIALS", true),
                                } };
    while (*parser.next) {
        const char *word = *parser.next++;

        if (!options_ended && streq(word, "--")) {
            options_ended = true;
        } else if (!options_ended && word[0] == '-' && word[1]) {
            read_flag(&parser, word);
        } else if ((1u << out->mode & (IN(BOOT) | WRAPS | IN(LEARN))) ||
                   (explains(out->mode) && options_ended)) {
            options_ended = true;
            strings_add(&out->settings.command, word);
        } else {
            strings_add(&out->operands, word);
        }
    }
    default_log_format(&parser);
    if (out->mode == MODE_HELP)
        out->fault = NULL; /* Whoever adds --help to a wrong command line wants the help. */
    else
        check_combination(&parser);
}
