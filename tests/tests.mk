# make unit-tests   one sanitized cmocka program for each tests/unit/test_*.c
# make test-tools   static helpers for the end-to-end tests, one for each tests/e2e/*.c
# make structure    checks includes, cycles, globals and headers

UNIT_TESTS = $(patsubst %.c,$(OUT)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT = $(patsubst %.c,$(OUT)/%.o,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
TEST_TOOLS = $(patsubst %.c,$(OUT)/%,$(wildcard tests/e2e/*.c))

.PHONY: unit-tests test-tools tidy structure

ifeq ($(VARIANT),sanitize)
unit-tests: $(BINARY) $(UNIT_TESTS)
else
unit-tests:
	$(Q)$(MAKE) VARIANT=sanitize unit-tests
endif

$(UNIT_TESTS): %: %.o $(UNIT_SUPPORT) $(ARCHIVES)
	$(call step,LD)$(call link,$^ -lcmocka -lseccomp)

test-tools: $(TEST_TOOLS)

$(TEST_TOOLS): %: %.o $(ARCHIVES)
	$(call step,LD)$(call link,$^)

structure: $(OBJECTS)
	$(Q)scripts/structure.py $(OUT)

# Run it with VARIANT=sanitize, whose flags clang can use. A file is checked again once it changes.
tidy: $(patsubst %.c,$(OUT)/%.tidy,$(wildcard policy/*.c policy/*/*.c bus/*.c init/*.c init/*/*.c tests/*/*.c))

$(OUT)/%.tidy: %.c .clang-tidy $(wildcard policy/*.h policy/*/*.h bus/*.h init/*/*.h tests/*/*.h) | $(HEADERS)
	@mkdir -p $(@D)
	$(Q)clang-tidy --quiet $< -- $(filter-out $(TOOLCHAIN_FLAGS),$(COMMON_FLAGS)) $(WARNINGS) \
		-Xclang -analyzer-config -Xclang max-nodes=40000 2>$@.log || \
		{ grep -v 'warnings\? generated' $@.log; exit 1; }
	@touch $@

-include tests/fuzz/fuzz.mk tests/bench/bench.mk tests/kernel/kernel.mk
