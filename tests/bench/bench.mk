# make bench   measures the release binary beside its peers; ROWS="bus boot" chooses rows
# make soak    ten minutes of mixed load, with no growth in allocations or descriptors; MINUTES=2 is shorter

LOAD_CLIENTS = $(addprefix build/bench/,interrupted origin pubsub relay stopwatch tunnels)

.PHONY: bench soak

bench: all test-tools $(LOAD_CLIENTS)
	$(Q)rm -rf build/bench-wheel && mkdir build/bench-wheel
	$(Q)$(MAKE) wheel WHEEL_FOLDER=build/bench-wheel >/dev/null
	$(Q)tests/bench/run bench $(ROWS)

soak: all $(LOAD_CLIENTS) $(OUT)/agent-init.counting
	$(Q)tests/bench/run soak $(MINUTES)

$(OUT)/agent-init.counting: LDFLAGS += -Wl,--wrap=malloc,--wrap=realloc,--wrap=free
$(OUT)/agent-init.counting: $(OUT)/tests/bench/allocations.o $(OUT)/init/main.o $(ARCHIVES)
	$(call step,LD)$(call link,$^)

# With glibc, whose memcmp keeps up with the servers.
$(LOAD_CLIENTS): build/bench/%: tests/bench/%.c tests/bench/load.c $(wildcard tests/bench/*.h)
	@mkdir -p $(@D)
	$(call step,CC)$(HOST_CC) -std=gnu11 -D_GNU_SOURCE -O2 -g -I. $(WARNINGS) -pthread \
		$(filter %.c,$^) -o $@

build/bench/pubsub: tests/bench/dialect.c
