# The third-party libraries, compiled from Debian's sources with the same toolchain as our code.

LIBRARY_INCLUDES = $(addprefix -isystem $(SOURCES)/,libyaml/include cjson protobuf-c libev \
	c-ares/include llhttp/include nghttp2/lib/includes) -isystem $(OPENSSL)/include

# These change the libraries' headers too, so our code is compiled with them.
LIBRARY_DEFINES = -DCARES_STATICLIB -DNGHTTP2_STATICLIB -DEV_COMPAT3=0 \
	$(foreach watcher,PERIODIC STAT IDLE FORK CLEANUP CHILD ASYNC EMBED SIGNAL,-DEV_$(watcher)_ENABLE=0)
LIBRARY_SETTINGS = scripts/libraries.mk scripts/toolchain.mk $(SOURCES)/versions

LIBRARY_FILES = \
	$(addprefix libyaml/src/,api.c parser.c reader.c scanner.c) \
	cjson/cJSON.c protobuf-c/protobuf-c/protobuf-c.c libev/ev.c \
	$(patsubst $(SOURCES)/%,%,$(wildcard $(addprefix $(SOURCES)/, \
		llhttp/src/*.c nghttp2/lib/*.c c-ares/src/lib/*.c c-ares/src/lib/*/*.c)))
LIBRARY_OBJECTS = $(LIBRARY_FILES:%.c=$(LIB)/%.o)

# OpenSSL takes minutes, so it is compiled once for each architecture, into the cache. The sanitized
# variants link that copy too: it uses nothing in which musl and glibc differ.
OPENSSL_FLAGS = $(MUSL_FLAGS) -ffunction-sections -fdata-sections
OPENSSL := $(SOURCES)/openssl-$(ARCH)-gcc$(GCC_VERSION)-$(call checksum,scripts/build-openssl,$(OPENSSL_FLAGS))
OPENSSL_ARCHIVES = $(OPENSSL)/libssl.a $(OPENSSL)/libcrypto.a

$(OPENSSL_ARCHIVES) &:
	$(Q)AR=$(AR) scripts/build-openssl $(SOURCES)/openssl $(OPENSSL) $(ARCH) \
		$(CROSS)gcc $(OPENSSL_FLAGS) $(MUSL_INCLUDES)

# What configure would find, on any Linux.
CARES_HAS = ARPA_INET_H ARPA_NAMESER_H ASSERT_H ERRNO_H FCNTL_H LIMITS_H NETDB_H NETINET_IN_H \
	NETINET_TCP_H NET_IF_H STDBOOL_H STDINT_H STDLIB_H STRINGS_H STRING_H SYS_IOCTL_H SYS_PARAM_H \
	SYS_RANDOM_H SYS_SELECT_H SYS_SOCKET_H SYS_STAT_H SYS_TIME_H SYS_TYPES_H SYS_UIO_H TIME_H \
	UNISTD_H AF_INET6 PF_INET6 CLOCK_GETTIME_MONOTONIC FCNTL_O_NONBLOCK GETENV GETRANDOM \
	GETTIMEOFDAY MEMMEM MSG_NOSIGNAL RECV RECVFROM SEND SENDTO STRCASECMP STRDUP STRNCASECMP \
	STRNLEN STRUCT_ADDRINFO STRUCT_IN6_ADDR STRUCT_SOCKADDR_IN6 STRUCT_SOCKADDR_IN6_SIN6_SCOPE_ID \
	STRUCT_SOCKADDR_STORAGE STRUCT_TIMEVAL WRITEV
CARES_TYPES = $(foreach call,RECV SEND RECVFROM,-D$(call)_TYPE_ARG1=int -D$(call)_TYPE_ARG3=size_t \
		-D'$(call)_TYPE_ARG2=void *' -D$(call)_TYPE_ARG4=int -D$(call)_TYPE_RETV=ssize_t)

$(LIB)/c-ares/%.o: OWN_FLAGS = $(CARES_HAS:%=-DHAVE_%=1) $(CARES_TYPES) -DCARES_BUILDING_LIBRARY \
	-I$(SOURCES)/c-ares/src/lib -I$(SOURCES)/c-ares/src/lib/include
$(LIB)/nghttp2/%.o: OWN_FLAGS = -O2 -DBUILDING_NGHTTP2 \
	$(patsubst %,-DHAVE_%=1,ARPA_INET_H NETINET_IN_H CLOCK_GETTIME DECL_CLOCK_MONOTONIC)
$(LIB)/libyaml/%.o: OWN_FLAGS = -DYAML_VERSION_STRING='""' \
	$(foreach part,MAJOR MINOR PATCH,-DYAML_VERSION_$(part)=0)
$(LIB)/cjson/%.o: OWN_FLAGS = -DCJSON_NESTING_LIMIT=32
$(LIB)/libev/%.o: OWN_FLAGS = -O2 -fno-strict-aliasing -DEV_STANDALONE \
	-DEV_USE_EPOLL=1 -DEV_USE_SELECT=1 -DEV_SELECT_USE_FD_SET=0 \
	-DEV_USE_MONOTONIC=1 -DEV_USE_CLOCK_SYSCALL=0 -DEV_USE_FLOOR=1 -DEV_NO_THREADS \
	$(foreach unused,POLL LINUXAIO IOURING INOTIFY EVENTFD SIGNALFD TIMERFD,-DEV_USE_$(unused)=0)
$(LIB)/protobuf-c/%.o $(LIB)/llhttp/%.o: OWN_FLAGS = -O2

$(LIB)/%.o: $(SOURCES)/%.c $(LIBRARY_SETTINGS) | $(TOOLCHAIN)
	@mkdir -p $(@D)
	$(call step,CC)$(CC) $(COMMON_FLAGS) -Os -w -DNDEBUG $(OWN_FLAGS) -c $< -o $@

$(LIB)/libraries.a: $(LIBRARY_OBJECTS)
	$(call step,AR)rm -f $@ && $(AR) rcsT $@ $^
