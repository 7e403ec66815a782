# The build itself, on Debian.

# sudo changes HOME. Without the link, `sudo make install` would fetch and build again as root.
CACHE := $(or $(if $(SUDO_USER),$(realpath build/sources/..)),$(AGENT_INIT_CACHE))

# $(call checksum,FILE,WORDS) names what a script leaves in the cache, which all checkouts share.
checksum = $(firstword $(shell echo '$(2)' | cksum $(1) - | cksum))
SOURCES := $(CACHE)/sources-$(call checksum,scripts/fetch-sources)

LIB = $(OUT)/lib
GENERATED = $(OUT)/generated

.PHONY: sanitize
.SECONDARY:

include scripts/toolchain.mk
include scripts/libraries.mk

ifneq ($(filter-out clean uninstall,$(or $(MAKECMDGOALS),all)),)
ifneq ($(strip $(MISSING)),)
$(error the build needs more packages; as root, run: apt-get install $(strip $(MISSING)))
endif
# Make starts over once this exists, and then sees the libraries' files.
include $(SOURCES)/fetched.mk
endif
$(SOURCES)/fetched.mk:
	$(Q)[ -f $(SOURCES)/versions ] || scripts/fetch-sources $(SOURCES)
	$(Q)touch $@

COMMON_FLAGS = -std=gnu11 -D_GNU_SOURCE -g -ffunction-sections -fdata-sections -I. \
	-isystem $(GENERATED) $(LIBRARY_INCLUDES) $(LIBRARY_DEFINES) $(TOOLCHAIN_FLAGS)
WARNINGS = -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wvla -Wmissing-prototypes -Werror
COMPILE = $(CC) $(COMMON_FLAGS) $(OPTIMISE) $(WARNINGS) $(CFLAGS) -MMD -MP

GENERATOR = init/confine/filter_generator.c
CODE = $(filter-out $(GENERATOR) init/main.c,$(wildcard policy/*.c policy/*/*.c bus/*.c init/*/*.c))
OBJECTS = $(CODE:%.c=$(OUT)/%.o) $(GENERATED)/bus/context_bus.pb-c.o
HEADERS = $(addprefix $(GENERATED)/,bus/context_bus.pb-c.h filters.h version.h) $(OPENSSL_ARCHIVES)
ARCHIVES = $(OUT)/agent-init.a $(LIB)/libraries.a $(OPENSSL_ARCHIVES)

# Size matters everywhere, and speed only where messages and bytes flow.
OPTIMISE = -Os
$(OUT)/bus/%.o $(OUT)/policy/util/text.o $(OUT)/policy/util/json.o $(OUT)/tests/%.o: OPTIMISE = -O2

$(OUT)/%.o: %.c scripts/build.mk $(LIBRARY_SETTINGS) | $(HEADERS) $(TOOLCHAIN)
	@mkdir -p $(@D)
	$(call step,CC)$(COMPILE) -c $< -o $@

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: %.proto
	@mkdir -p $(@D)
	$(Q)protoc-c --c_out=$(GENERATED) $<

$(GENERATED)/%.o: $(GENERATED)/%.c $(LIBRARY_SETTINGS) | $(TOOLCHAIN)
	$(Q)$(CC) $(COMMON_FLAGS) -O2 -DNDEBUG -c $< -o $@

$(OUT)/filter-generator: $(GENERATOR) init/confine/filter_shrink.c init/confine/filter_rules.h init/os/filter.h
	@mkdir -p $(@D)
	$(call step,CC)$(HOST_CC) -std=gnu11 -D_GNU_SOURCE -DFOR_$(ARCH) -I. $(WARNINGS) \
		$(filter %.c,$^) -lseccomp -o $@

$(GENERATED)/filters.h: $(OUT)/filter-generator
	@mkdir -p $(@D)
	$(Q)$< $(ARCH) >$@

$(GENERATED)/version.h: Makefile $(SOURCES)/versions
	@mkdir -p $(@D)
	$(Q)ln -sfn $(abspath $(SOURCES)) build/sources
	$(Q){ echo '#define VERSION "$(VERSION)"'; printf '#define LIBRARIES '; \
		sed 's/.*/"  &\\n"/' $(SOURCES)/versions | tr -d '\n'; echo; } >$@

$(OUT)/init/os/filter.o: $(GENERATED)/filters.h
$(OUT)/init/cli/help.o: $(GENERATED)/version.h

# The archives are thin, so that the linker's script can tell their members by folder.
$(OUT)/agent-init.a: $(OBJECTS) scripts/layout.ld
	$(Q)rm -f $@ && $(AR) rcsT $@ $(OBJECTS)

$(OUT)/agent-init.debug: $(OUT)/init/main.o $(ARCHIVES)
	$(call step,LD)$(call link,$^)

$(BINARY): $(OUT)/agent-init.debug
	$(call step,OUT)rm -f $@ && $(finish) && chmod 755 $@

sanitize:
	$(Q)$(MAKE) VARIANT=sanitize

-include scripts/package.mk tests/tests.mk
-include $(shell find $(OUT) -name '*.d' 2>/dev/null)
