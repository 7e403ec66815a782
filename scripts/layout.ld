/* Each page that a process touches costs it a fault, and another after each fork. This keeps what a
 * start needs on few pages, by moving the rest away. */

/* For init/os/relocate.c. */
SECTIONS
{
    .data.openssl : ALIGN(CONSTANT(MAXPAGESIZE)) {
        openssl_start = .;
        *libssl.a:(.data.rel.ro*)
        *libcrypto.a:(.data.rel.ro*)
        . = ALIGN(CONSTANT(MAXPAGESIZE));
        openssl_constants_end = .;
        *libssl.a:(.data*)
        *libcrypto.a:(.data*)
        . = ALIGN(CONSTANT(MAXPAGESIZE));
        openssl_end = .;
    }
}
INSERT AFTER .data;

/* It looks at the processor when it is first used, and need not at every exec too. */
SECTIONS
{
    /DISCARD/ : { *libcrypto.a:(.init) }
}
INSERT BEFORE .init;

SECTIONS
{
    .text.later : {
        */init/broker/*(.text*) */init/explain/*(.text*) */init/fileguard/*(.text*)
        */init/helpers/*(.text*) */bus/*(.text*)
        */lib/c-ares/*(.text*) */lib/llhttp/*(.text*) */lib/nghttp2/*(.text*)
        */lib/protobuf-c/*(.text*)
        *libssl.a:(.text*) *libcrypto.a:(.text*)
    }
}
INSERT AFTER .fini;

/* Otherwise its strings are merged with ours. */
SECTIONS
{
    .rodata.later : {
        */lib/nghttp2/*(.rodata*) *libssl.a:(.rodata*) *libcrypto.a:(.rodata*)
    }
}
INSERT AFTER .rodata;

/* Large buffers would lie between the small variables. */
SECTIONS
{
    .bss.later : {
        */init/broker/*(.bss*) */bus/*(.bss*) *(.bss.chunk* .bss.buffer*)
        *libssl.a:(.bss*) *libcrypto.a:(.bss*)
    }
}
INSERT AFTER .bss;
