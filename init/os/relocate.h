/* A static program that can be loaded anywhere has to correct its own pointers. Nine tenths of ours
 * are in OpenSSL's tables, which most runs never read, so those wait until they are asked for. */
#pragma once

/* Until this has been called, OpenSSL crashes the process, base64 apart. It may be called again.
 * Returns 0 or a negative errno. */
int relocate_openssl(void);

/* Gives back 300 kB. This process can then never use OpenSSL again. */
void unrelocate_openssl(void);
