# How each VARIANT is compiled and linked: release and arm64 with musl, sanitize and fuzz with glibc.

ARCH = $(if $(filter arm64,$(VARIANT)),aarch64,$(HOST_ARCH))
DEBIAN_ARCH = $(if $(filter aarch64,$(ARCH)),arm64,amd64)
CROSS = $(if $(filter $(HOST_ARCH),$(ARCH)),,$(ARCH)-linux-gnu-)
CC = $(if $(filter fuzz,$(VARIANT)),clang,$(CROSS)gcc)
AR = $(CROSS)ar

# Each gives the name of the Debian package if its program or file is missing.
needs_program = $(if $(wildcard $(addsuffix /$(1),$(subst :, ,$(PATH))) $(filter /%,$(1))),,$(2))
needs_file = $(if $(wildcard $(1)),,$(2))
MISSING = $(call needs_program,$(firstword $(HOST_CC)),gcc) \
	$(call needs_file,/usr/include/stdio.h,libc6-dev) \
	$(call needs_file,/usr/include/seccomp.h,libseccomp-dev) \
	$(call needs_program,protoc-c,protobuf-c-compiler)
MISSING += $(if $(filter dist wheel,$(MAKECMDGOALS)),$(call needs_program,python3,python3))
ifeq ($(wildcard $(SOURCES)/versions),)
MISSING += $(call needs_program,dpkg-source,dpkg-dev) $(call needs_program,perl,perl) \
	$(call needs_file,/usr/share/keyrings/debian-archive-keyring.gpg,debian-archive-keyring)
endif

# What decides the code, and then where its headers are.
MUSL_FLAGS = -fPIE -fstack-protector-strong -fstack-clash-protection -fno-asynchronous-unwind-tables \
	-fno-unwind-tables $(if $(filter aarch64,$(ARCH)),-mno-outline-atomics)
MUSL_INCLUDES = -nostdinc -isystem $(SOURCES)/musl/usr/include/$(ARCH)-linux-musl \
	-isystem $(GCC_INCLUDE) -ffile-prefix-map=$(SOURCES)/=
GCC_VERSION := $(shell $(CROSS)gcc -dumpfullversion 2>/dev/null)
GCC_INCLUDE := $(shell $(CROSS)gcc -print-file-name=include 2>/dev/null)

ifneq ($(filter sanitize fuzz,$(VARIANT)),)

SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all
TOOLCHAIN_FLAGS = $(SANITIZERS) -DSANITIZED -fno-omit-frame-pointer \
	$(if $(filter fuzz,$(VARIANT)),-fsanitize=fuzzer-no-link)
finish = cp $< $@
link = $(CC) $(SANITIZERS) $(1) -lm -o $@

# The libraries' own harmless undefined behaviour is not ours to report.
$(LIB)/%.o: TOOLCHAIN_FLAGS += -fno-sanitize=undefined

else

MUSL_LIB = $(SOURCES)/musl/usr/lib/$(ARCH)-linux-musl
KERNEL_HEADERS = $(if $(CROSS),/usr/$(ARCH)-linux-gnu/include,/usr/include)
TOOLCHAIN = $(OUT)/borrowed-headers

# The build id covers the debugging information, which must therefore name no folder of the builder.
TOOLCHAIN_FLAGS = $(MUSL_FLAGS) -ffile-prefix-map="$$PWD"=. $(MUSL_INCLUDES) -isystem $(TOOLCHAIN)
finish = $(CROSS)strip --strip-all --remove-section=.comment $< -o $@

MISSING += $(if $(CROSS),$(call needs_program,$(CC),gcc-$(subst _,-,$(ARCH))-linux-gnu) \
	$(call needs_file,$(KERNEL_HEADERS)/linux,linux-libc-dev-$(DEBIAN_ARCH)-cross))

# Packed relocations are less to read at every exec. Debian 12's linker has them only for x86.
PACKED = $(if $(filter x86_64,$(ARCH)),-z pack-relative-relocs)

# See init/os/relocate.h and init/os/page_pool.h.
WRAPPED = -Wl,--wrap=__libc_start_main,--wrap=__mmap,--wrap=munmap,-u,__wrap___mmap

# musl-gcc -static-pie would quietly make a dynamic binary, so the start files are named here.
link = $(CC) -nostdlib -Wl,-static,-pie,--no-dynamic-linker,--gc-sections,--build-id \
	-Wl,-z,text,-z,relro,-z,now,-z,noexecstack $(PACKED) $(WRAPPED) -T scripts/layout.ld $(LDFLAGS) \
	$(MUSL_LIB)/Scrt1.o $(MUSL_LIB)/crti.o $$($(CC) -print-file-name=crtbeginS.o) \
	$(1) -Wl,--start-group $(MUSL_LIB)/libc.a -lgcc -Wl,--end-group \
	$$($(CC) -print-file-name=crtendS.o) $(MUSL_LIB)/crtn.o -o $@

# The kernel's headers and BSD's list macros, which musl lacks, without glibc's beside them.
$(TOOLCHAIN):
	@mkdir -p $@/sys
	$(Q)ln -sf /usr/include/$(HOST_ARCH)-linux-gnu/sys/queue.h $@/sys
	$(Q)ln -sf $(KERNEL_HEADERS)/linux $(KERNEL_HEADERS)/asm-generic \
		$(firstword $(wildcard $(KERNEL_HEADERS)/$(ARCH)-linux-gnu/asm $(KERNEL_HEADERS)/asm)) $@

endif
