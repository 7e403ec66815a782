#include "init/explain/sentence.h"

void say(struct text *out, const char *format, ...)
{
    va_list args;

    text_puts(out, out->length ? " " : "");
    va_start(args, format);
    text_vprintf(out, format, args);
    va_end(args);
}
