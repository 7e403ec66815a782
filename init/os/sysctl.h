#pragma once

/* The number in /proc/sys/NAME, or 0 if it cannot be read. */
unsigned long sysctl_number(const char *name);
