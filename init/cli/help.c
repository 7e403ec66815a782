#include "init/cli/help.h"

#include <unistd.h>

#include "init/cli/page.h"
#include "version.h"

#define SYNTAX_WIDTH 26

static void add_entry(struct page *page, const char *flag, const char *operands,
                      const char *summary)
{
    AUTO_FREE char *syntax = xformat("%s%s%s", flag, *flag && *operands ? " " : "", operands);

    page_add(page, STRONG, "  %-*s", SYNTAX_WIDTH, syntax);
    if (strlen(syntax) > SYNTAX_WIDTH) {
        page_break(page);
        page_add(page, PLAIN, "  %*s", SYNTAX_WIDTH, "");
    }
    page_line(page, PLAIN, " %s", summary);
}

int mode_help(const struct invocation *invocation)
{
    struct page page = { .fd = STDOUT_FILENO };

    (void)invocation;
    text_puts(&page.text,
              "Usage: agent-init [OPTION...] [MODE]\n\n"
              "Runs an app or a command with only the files and hosts that it is granted.\n\n"
              "Modes:\n");
    for (const struct mode *mode = modes; mode < modes + MODE_COUNT; mode++)
        add_entry(&page, mode->flag ? mode->flag : "", mode->operands, mode->summary);
    text_puts(&page.text, "\nOptions:\n");
    for (const struct option *option = options; option->flag; option++)
        add_entry(&page, option->flag, option->value ? option->value : "", option->summary);
    text_puts(&page.text,
              "\nA containment MODE is read-only, workspace-write or danger-full-access.\n"
              "A CAPABILITY or REQUEST is like filesystem:write:/workspace or\n"
              "network:host:example.com. TIME is like 500ms, 30s, 5m or 2h.\n\n"
              "Exit: the command's own status, or 124 timed out, 125 refused or failed,\n"
              "126 cannot be executed, 127 not found. With no command: 0 yes, 1 no, 2 usage.\n");
    page_print(&page);
    return EXIT_YES;
}

int mode_version(const struct invocation *invocation)
{
    struct page page = { .fd = STDOUT_FILENO };

    (void)invocation;
    text_puts(&page.text, "agent-init " VERSION "\nLinked with:\n" LIBRARIES);
    page_print(&page);
    return EXIT_YES;
}
