# make install                      honours PREFIX and DESTDIR
# make deb, make dist, make wheel   packages in build/; VARIANT=arm64 works too

MAINTAINER := $(or $(MAINTAINER),agent-init developers <agent-init@example.com>)
DEB = build/agent-init_$(VERSION)_$(DEBIAN_ARCH).deb
DIST = agent-init-$(VERSION)-linux-$(DEBIAN_ARCH)
STAGE = $(OUT)/stage
WHEEL_FOLDER = build

# The same commit, libraries and compiler give the same bytes.
deb dist wheel: export SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct 2>/dev/null),$(shell date +%s))

.PHONY: install deb dist wheel

# The binary is static, so it carries the notices of all that is in it.
print_licences = set -e; heading() { printf '\n======== %s ========\n\n' $$1; }; cat LICENSE; \
	for library in $$(cut -d' ' -f1 $(SOURCES)/versions); do \
		heading $$library; \
		find $(SOURCES)/$$library -maxdepth 1 \( -iname 'license*' -o -name COPYING \) -exec cat {} +; \
		cat $(SOURCES)/$$library/debian/copyright; \
	done; \
	heading sys/queue.h; sed '/\*\//q' $(TOOLCHAIN)/sys/queue.h

# $(call install_into,PREFIX)
define install_into
$(Q)install -D -m 755 $(BINARY) "$(1)/bin/agent-init"
$(Q)install -D -m 644 docs/agent-init.1 "$(1)/share/man/man1/agent-init.1"
$(Q)install -D -m 644 scripts/completion.bash "$(1)/share/bash-completion/completions/agent-init"
$(Q)install -D -m 644 -t "$(1)/share/agent-init" docs/berth.schema.json
$(Q)install -D -m 644 -t "$(1)/share/agent-init/example" docker/example/berth.yml
$(Q)install -D -m 644 -t "$(1)/share/agent-init/example/src" docker/example/src/app.py
$(Q)install -D -m 644 -t "$(1)/share/doc/agent-init" $(wildcard README.md) LICENSE
$(Q)install -D -m 644 -t "$(1)/share/doc/agent-init/docs" docs/*.md docs/*.svg
$(Q)install -m 644 $(SOURCES)/SHA256SUMS "$(1)/share/doc/agent-init/libraries.sha256"
$(Q)umask 022; ($(print_licences)) >"$(1)/share/doc/agent-init/copyright"
endef

install: all
	$(call install_into,$(DESTDIR)$(PREFIX))
	@echo '  installed $(DESTDIR)$(PREFIX)/bin/agent-init'

deb: all
	$(Q)rm -rf $(STAGE)/deb && install -d -m 755 $(STAGE)/deb $(STAGE)/deb/DEBIAN
	$(call install_into,$(STAGE)/deb/usr)
	$(Q)gzip -9n $(STAGE)/deb/usr/share/man/man1/agent-init.1
	$(Q)cd $(STAGE)/deb && umask 022 && find usr -type f | sort | xargs md5sum >DEBIAN/md5sums
	$(Q)cd $(STAGE)/deb && umask 022 && printf '%s\n' >DEBIAN/control \
		'Package: agent-init' 'Version: $(VERSION)' 'Architecture: $(DEBIAN_ARCH)' \
		'Maintainer: $(MAINTAINER)' "Installed-Size: $$(du -sk --apparent-size usr | cut -f1)" \
		'Section: admin' 'Priority: optional' \
		"Description: container init that confines the tools of AI agents" \
		' It reads a capability policy, starts a context bus and an egress broker,' \
		' confines the app with Landlock and seccomp, and supervises it as PID 1.'
	$(Q)dpkg-deb --root-owner-group --build $(STAGE)/deb $(DEB) >/dev/null && chmod 644 $(DEB)
	@echo '  OUT $(DEB)'

dist: all
	$(Q)rm -rf $(STAGE)/$(DIST)
	$(call install_into,$(STAGE)/$(DIST))
	$(Q)tar -czf build/$(DIST).tar.gz -C $(STAGE) --sort=name --owner=0 --group=0 --numeric-owner \
		--mtime=@$$SOURCE_DATE_EPOCH $(DIST)
	$(Q)install -m 755 $(BINARY) build/$(DIST)
	$(Q)python3 scripts/release.py sbom $(VERSION) $(DEBIAN_ARCH) $(SOURCES) $(BINARY) \
		$(GCC_VERSION) >build/$(DIST).cdx.json
	$(Q)cd build && sha256sum $(DIST) $(DIST).tar.gz $(DIST).cdx.json >$(DIST).sha256
	$(Q)chmod 644 $(addprefix build/$(DIST),.tar.gz .cdx.json .sha256)
	@printf '  OUT build/$(DIST)%s\n' '' .tar.gz .cdx.json .sha256

wheel: all
	$(Q)rm -rf $(STAGE)/wheel
	$(call install_into,$(STAGE)/wheel)
	$(Q)python3 scripts/release.py wheel $(VERSION) $(ARCH) $(WHEEL_FOLDER) $(STAGE)/wheel
