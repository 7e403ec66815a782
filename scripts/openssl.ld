/* Gathers OpenSSL's tables of pointers, for init/os/relocate.c, on pages of their own. */
SECTIONS
{
    .data.rel.ro.openssl : ALIGN(CONSTANT(MAXPAGESIZE)) {
        openssl_tables_start = .;
        *libssl.a:(.data.rel.ro*)
        *libcrypto.a:(.data.rel.ro*)
        . = ALIGN(CONSTANT(MAXPAGESIZE));
        openssl_tables_end = .;
    }
}
INSERT BEFORE .data.rel.ro;

/* It looks at the processor when it is first used, and need not at every exec too. */
SECTIONS
{
    /DISCARD/ : { *libcrypto.a:(.init) }
}
INSERT BEFORE .init;

/* Otherwise its strings are merged with ours, and a run without it maps them too. */
SECTIONS
{
    .rodata.openssl : {
        *libssl.a:(.rodata*)
        *libcrypto.a:(.rodata*)
    }
}
INSERT AFTER .rodata;
