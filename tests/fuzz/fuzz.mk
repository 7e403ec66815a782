# make fuzz   each fuzz target in turn; FUZZ_TARGETS and FUZZ_SECONDS choose which, and for how long
# The unit test test_fuzz_seeds replays their seeds without libFuzzer.

FUZZ_SECONDS ?= 300
FUZZ_TARGETS ?= $(notdir $(wildcard tests/fuzz/seeds/*))
FUZZ_OBJECTS = $(patsubst %.c,$(OUT)/%.o,$(filter-out %/main.c,$(wildcard tests/fuzz/*.c)))

# Clang 14 counts NULL + 0, the end of an empty array, as an overflow. GCC's build keeps this check.
ifeq ($(VARIANT),fuzz)
TOOLCHAIN_FLAGS += -fno-sanitize=pointer-overflow
endif

.PHONY: fuzz
fuzz:
	+$(Q)tests/fuzz/run $(FUZZ_SECONDS) $(FUZZ_TARGETS)

$(OUT)/fuzzer: $(OUT)/tests/fuzz/main.o $(FUZZ_OBJECTS) $(ARCHIVES)
	$(call step,LD)$(call link,-fsanitize=fuzzer $^)

# These objects come after the archives, so the linker must be shown those again.
$(OUT)/tests/unit/test_fuzz_seeds: $(FUZZ_OBJECTS)
$(OUT)/tests/unit/test_fuzz_seeds: private link = $(CC) $(SANITIZERS) $(1) $(ARCHIVES) -lm -o $@
