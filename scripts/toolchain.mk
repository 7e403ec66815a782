# How each VARIANT is compiled and linked: release and arm64 with musl, sanitize and fuzz with glibc.

ARCH = $(if $(filter arm64,$(VARIANT)),aarch64,$(HOST_ARCH))
CROSS = $(if $(filter $(HOST_ARCH),$(ARCH)),,$(ARCH)-linux-gnu-)
CC = $(if $(filter fuzz,$(VARIANT)),clang,$(CROSS)gcc)
AR = $(CROSS)ar

ifneq ($(filter sanitize fuzz,$(VARIANT)),)

SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all
TOOLCHAIN_FLAGS = $(SANITIZERS) -DSANITIZED -fno-omit-frame-pointer \
	$(if $(filter fuzz,$(VARIANT)),-fsanitize=fuzzer-no-link)
finish = cp $< $@
link = $(CC) $(SANITIZERS) $(1) -lm -o $@

# The libraries' own harmless undefined behaviour is not ours to report.
$(LIB)/%.o: TOOLCHAIN_FLAGS += -fno-sanitize=undefined

else

MUSL_ROOT ?=
MUSL_LIB = $(MUSL_ROOT)/usr/lib/$(ARCH)-linux-musl
KERNEL_HEADERS = $(if $(CROSS),/usr/$(ARCH)-linux-gnu/include,/usr/include)
TOOLCHAIN = $(OUT)/borrowed-headers
TOOLCHAIN_FLAGS = -nostdinc -isystem $(MUSL_ROOT)/usr/include/$(ARCH)-linux-musl \
	-isystem $(TOOLCHAIN) -isystem $(GCC_INCLUDE) -ffile-prefix-map=$(SOURCES)/= \
	-fPIE -fstack-protector-strong -fstack-clash-protection -fno-asynchronous-unwind-tables \
	-fno-unwind-tables $(if $(filter aarch64,$(ARCH)),-mno-outline-atomics)
GCC_INCLUDE := $(shell $(CC) -print-file-name=include)
finish = $(CROSS)strip --strip-all --remove-section=.comment $< -o $@

# musl-gcc -static-pie would quietly make a dynamic binary, so the start files are named here.
link = $(CC) -nostdlib -Wl,-static,-pie,--no-dynamic-linker,--gc-sections,--build-id \
	-Wl,-z,text,-z,relro,-z,now,-z,noexecstack $(LDFLAGS) $(MUSL_LIB)/rcrt1.o $(MUSL_LIB)/crti.o \
	$$($(CC) -print-file-name=crtbeginS.o) $(1) -Wl,--start-group $(MUSL_LIB)/libc.a -lgcc \
	-Wl,--end-group $$($(CC) -print-file-name=crtendS.o) $(MUSL_LIB)/crtn.o -o $@

# The kernel's headers and BSD's list macros, which musl lacks, without glibc's beside them.
$(TOOLCHAIN):
	@[ -f $(MUSL_LIB)/libc.a ] || { echo "error: musl is missing; install Debian's musl-dev," \
		"or run scripts/demo, which installs all that the build needs" >&2; exit 1; }
	@mkdir -p $@/sys
	$(Q)ln -sf /usr/include/$(HOST_ARCH)-linux-gnu/sys/queue.h $@/sys
	$(Q)ln -sf $(KERNEL_HEADERS)/linux $(KERNEL_HEADERS)/asm-generic \
		$(firstword $(wildcard $(KERNEL_HEADERS)/$(ARCH)-linux-gnu/asm $(KERNEL_HEADERS)/asm)) $@

endif
