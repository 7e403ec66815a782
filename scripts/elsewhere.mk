# The Makefile's targets on a system that is not Debian, where a container does the work.

FORWARDED = all sanitize deb dist wheel
PASSED = VARIANT=$(VARIANT) V=$(V) $(if $(MAINTAINER),'MAINTAINER=$(MAINTAINER)')
CROSS_PACKAGES = $(if $(filter arm64,$(VARIANT)),$(if $(filter aarch64,$(HOST_ARCH)),, \
	gcc-aarch64-linux-gnu linux-libc-dev-arm64-cross))
in_container = scripts/in-container -p '$(strip $(CROSS_PACKAGES))' make $(PASSED)

.PHONY: $(FORWARDED) install
.NOTPARALLEL:

# A build also lays out the files to install, so that `sudo make install` needs no container.
STAGE = $(OUT)/staged
$(BINARY): $(STAGE)
	$(Q)[ -f $@ ] || install -m 755 $(STAGE)/bin/agent-init $@
$(STAGE): Makefile README.md $(shell find bus docker docs init policy scripts)
	$(Q)rm -rf $@
	$(Q)$(in_container) install DESTDIR=$@ PREFIX= || { rm -rf $@; exit 1; }

$(filter-out all,$(FORWARDED)):
	$(Q)$(in_container) $@

install: $(STAGE)
	$(Q)find $(STAGE) -type f -printf '%m %P\n' | while read -r mode file; do \
		install -D -m $$mode $(STAGE)/$$file "$(DESTDIR)$(PREFIX)/$$file" || exit; done
	@echo '  installed $(DESTDIR)$(PREFIX)/bin/agent-init'

.DEFAULT:
	$(error off Debian 12 and 13, the targets are: $(FORWARDED) install uninstall image clean)
