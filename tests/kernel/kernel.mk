# make test-kernel   the tests of this folder, under Debian 12's own kernel in qemu
# make test-arm64    the same for the arm64 build, under Debian 12's arm64 kernel
# TESTS takes pytest's arguments, so TESTS=tests/e2e/test_files.py runs an end-to-end file there.

TESTS = tests/kernel

.PHONY: test-kernel test-arm64

test-kernel: all test-tools
	tests/kernel/boot $(DEBIAN_ARCH) tests/kernel/guest-pytest release $(TESTS)

test-arm64:
	$(Q)$(MAKE) VARIANT=arm64 all test-tools
	$(Q)mkdir -p build/release
	tests/kernel/boot arm64 tests/kernel/guest-pytest arm64 $(TESTS)
