# make            build/agent-init: static, hardened and stripped
# make sanitize   build/sanitize/agent-init, with ASan and UBSan
# make install    honours PREFIX and DESTDIR
# The other targets are described in docs/install.md and docs/CONTRIBUTING.md.

VERSION = 0.2.0
PREFIX ?= /usr/local
VARIANT ?= release
HOST_CC ?= gcc
HOST_ARCH := $(shell uname -m)
AGENT_INIT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/agent-init

ifeq ($(filter -j%,$(MAKEFLAGS))$(filter-out 0,$(MAKELEVEL)),)
MAKEFLAGS += -j$(shell nproc)
endif
MAKEFLAGS += --no-builtin-rules --no-print-directory
Q = $(if $(V),,@)
step = $(if $(V),,@echo '  $(1) $@';)

OUT = build/$(VARIANT)
BINARY = $(if $(filter release,$(VARIANT)),build,$(OUT))/agent-init

.PHONY: all clean uninstall
.DELETE_ON_ERROR:
all: $(BINARY)

include scripts/$(shell scripts/on-debian 12 13 && echo build || echo elsewhere).mk
include scripts/docker.mk

clean:
	rm -rf build

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)"/bin/agent-init "$(DESTDIR)$(PREFIX)"/share/man/man1/agent-init.1 \
		"$(DESTDIR)$(PREFIX)"/share/bash-completion/completions/agent-init
	rm -rf "$(DESTDIR)$(PREFIX)"/share/agent-init "$(DESTDIR)$(PREFIX)"/share/doc/agent-init
