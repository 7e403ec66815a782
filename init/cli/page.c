#include "init/cli/page.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "init/log/log.h"
#include "init/log/refuse.h"
#include "policy/util/file.h"

#define COLUMNS_MAX 8
#define GUTTER      2
#define ROOM_MIN    20 /* In less, folding makes it worse. */

struct cell {
    char *text;
    enum style style;
    bool ends_row;
};

static void add_styled(struct page *page, enum style style, const char *safe)
{
    static const char *const codes[] = {
        [STRONG] = "1", [GOOD] = "32", [BAD] = "1;31", [CAUTION] = "33"
    };

    if (style != PLAIN && log_wants_colour(page->fd))
        text_printf(&page->text, "\033[%sm%s\033[0m", codes[style], safe);
    else
        text_puts(&page->text, safe);
}

static PRINTF(1, 0) char *format_safely(const char *format, va_list args)
{
    AUTO_TEXT struct text raw = { 0 };
    struct text safe = { 0 };

    text_vprintf(&raw, format, args);
    text_puts_safe(&safe, text_string(&raw));
    return text_take(&safe);
}

/* A row's last cell. On a terminal it is folded between words, and stays in its column. */
static void add_folded(struct page *page, struct cell *cell, size_t indent)
{
    struct winsize window;
    bool folds = ioctl(page->fd, TIOCGWINSZ, &window) == 0 && window.ws_col >= indent + ROOM_MIN;
    size_t room = folds ? window.ws_col - indent : SIZE_MAX;
    char *rest = cell->text;

    for (char *gap;
         strlen(rest) > room && ((gap = memrchr(rest, ' ', room + 1)) || (gap = strchr(rest, ' ')));
         rest = gap + 1) {
        *gap = '\0';
        add_styled(page, cell->style, rest);
        text_printf(&page->text, "\n%*s", (int)indent, "");
    }
    add_styled(page, cell->style, rest);
    text_puts(&page->text, "\n");
}

static void end_table(struct page *page)
{
    struct cell *end = page->cells + page->cell_count;
    size_t widths[COLUMNS_MAX] = { 0 }, column = 0, indent = 0;

    if (page->cell_count == 0)
        return;
    for (const struct cell *cell = page->cells; cell < end; cell++) {
        if (!cell->ends_row && strlen(cell->text) + GUTTER > widths[column])
            widths[column] = strlen(cell->text) + GUTTER;
        column = cell->ends_row ? 0 : smaller(column + 1, COLUMNS_MAX - 1);
    }
    for (struct cell *cell = page->cells; cell < end; cell++) {
        if (cell->ends_row) {
            add_folded(page, cell, indent);
            column = indent = 0;
        } else {
            add_styled(page, cell->style, cell->text);
            text_printf(&page->text, "%*s", (int)(widths[column] - strlen(cell->text)), "");
            indent += widths[column];
            column = smaller(column + 1, COLUMNS_MAX - 1);
        }
        free(cell->text);
    }
    free(page->cells);
    page->cells = NULL;
    page->cell_count = 0;
}

static PRINTF(3, 0) void add(struct page *page, enum style style, const char *format, va_list args)
{
    AUTO_FREE char *safe = format_safely(format, args);

    end_table(page);
    add_styled(page, style, safe);
}

void page_add(struct page *page, enum style style, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add(page, style, format, args);
    va_end(args);
}

void page_line(struct page *page, enum style style, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add(page, style, format, args);
    va_end(args);
    page_break(page);
}

void page_break(struct page *page)
{
    end_table(page);
    text_puts(&page->text, "\n");
}

void page_cell(struct page *page, enum style style, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    *APPEND(page->cells, page->cell_count) =
        (struct cell){ format_safely(format, args), style, false };
    va_end(args);
}

void page_end_row(struct page *page)
{
    page->cells[page->cell_count - 1].ends_row = true;
}

void page_heading(struct page *page, const char *titles)
{
    AUTO_STRINGS struct strings list = { 0 };

    strings_split(&list, titles, ",");
    for (size_t i = 0; i < list.count; i++)
        page_cell(page, STRONG, "%s", list.items[i]);
    page_end_row(page);
}

void page_print(struct page *page)
{
    end_table(page);
    must_succeed(fd_write_all(page->fd, page->text.data, page->text.length), "write the output");
    text_free(&page->text);
}

void print_document(struct text *document)
{
    struct page page = { .fd = STDOUT_FILENO, .text = *document };

    *document = (struct text){ 0 };
    page_break(&page);
    page_print(&page);
}
