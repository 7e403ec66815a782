/* What a mode prints for a person: safe for a terminal whatever goes in, with aligned tables, and
 * in colour only on a terminal that wants it. */
#pragma once

#include "policy/util/node.h"

enum style {
    PLAIN,
    STRONG,
    GOOD,
    BAD,
    CAUTION
};

struct page {
    int fd;
    struct text text;
    struct cell *cells; /* of the table so far */
    size_t cell_count;
};

void page_add(struct page *page, enum style style, const char *format, ...) PRINTF(3, 4);
void page_line(struct page *page, enum style style, const char *format, ...) PRINTF(3, 4);
void page_break(struct page *page); /* Ends the line, or leaves an empty one. */

/* A table ends at whatever is added next. Its last column is folded to fit a terminal. */
void page_cell(struct page *page, enum style style, const char *format, ...) PRINTF(3, 4);
void page_end_row(struct page *page);
void page_heading(struct page *page, const char *titles); /* separated by commas */

/* Each prints and frees its argument, and refuses if it cannot be written. */
void page_print(struct page *page);
void print_document(struct text *document); /* to stdout as it is, with a newline */
