/* Every exec relocates OpenSSL's tables of pointers, which makes them 300 kB of private memory. */
#pragma once

/* Gives that memory back. Afterwards OpenSSL, base64 apart, crashes this process and its forks. */
void openssl_tables_drop(void);
