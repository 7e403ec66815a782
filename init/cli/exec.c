#include "init/cli/exec.h"

#include <unistd.h>

#include "init/cli/client.h"
#include "init/log/log.h"
#include "init/supervisor/kills.h"

/* The watchdog of the app's own limit is init's. `pid` is the process that init knows us as. */
static void report_kills(const struct run *run, pid_t pid)
{
    const struct boundary *boundary = &run->booted_boundary;
    struct query query = { .verb = CONTROL_KILLED, .id = (uint64_t)pid };
    struct kills kills = { 0 };

    if (boundary->limits.memory != HELD_BY_WATCHDOG)
        return;
    AUTO_NODE struct node *answer = client_try(&query);
    bool is_whole = answer && !codec_read(answer, kills_coder, &kills);
    for (size_t i = 0; is_whole && i < kills.count; i++)
        kills_report(boundary->policy->name, &kills.items[i]);
    codec_free(kills_coder, &kills);
}

/* A variable's value may be a secret, so init gets only the name. */
static void describe_command(struct text *out, const struct settings *settings)
{
    const char *folder = settings->folder ? settings->folder : "";

    strings_join(out, &settings->command, " ");
    text_add(out, "", 1);
    text_add(out, folder, strlen(folder) + 1);
    for (size_t i = 0; i < settings->keep_env.count; i++)
        text_add(out, settings->keep_env.items[i], strlen(settings->keep_env.items[i]) + 1);
}

int mode_exec(struct run *run, const struct invocation *invocation)
{
    struct query query = { .verb = CONTROL_EXEC, .app = invocation->app };
    AUTO_TEXT struct text command = { 0 };
    AUTO_STRINGS struct strings denied = { 0 };
    pid_t pid = getpid();

    describe_command(&command, &invocation->settings);
    query.command = command.data;
    query.length = command.length;
    AUTO_NODE struct node *answer = client_ask(&query);
    client_read_boundary(&run->booted_boundary, answer);
    node_exact_strings(node_get(answer, "env"), &run->booted_env);
    run_stages(run);
    report_kills(run, pid);

    query = (struct query){ .verb = CONTROL_DENIED,
                            .app = invocation->app,
                            .id = (uint64_t)node_number(answer, "deniedSoFar") };
    AUTO_NODE struct node *refusals =
        invocation->settings.json || invocation->settings.trace ? client_try(&query) : NULL;
    node_exact_strings(refusals, &denied);
    for (size_t i = 0; invocation->settings.trace && i < denied.count; i++)
        log_warning(NULL, "denied: the broker refused %s", denied.items[i]);
    int exit_code = run_report(run, &denied);
    client_tell(&(struct query){
        .verb = CONTROL_EXEC_EXITED, .app = invocation->app, .id = (uint64_t)exit_code });
    return exit_code;
}
