# The third-party libraries, compiled from Debian's sources with the same toolchain as our code.

LIBRARY_INCLUDES = $(addprefix -isystem $(SOURCES)/,libyaml/include cjson protobuf-c libev \
	c-ares/include llhttp mbedtls/include)

# These change the libraries' headers too, so our code is compiled with them.
LIBRARY_DEFINES = -DCARES_STATICLIB -DMBEDTLS_CONFIG_FILE='"init/broker/mbedtls_config.h"' \
	-DEV_COMPAT3=0 $(foreach watcher,PERIODIC STAT IDLE FORK CLEANUP CHILD ASYNC EMBED SIGNAL, \
		-DEV_$(watcher)_ENABLE=0)

LIBRARY_FILES = \
	$(addprefix libyaml/src/,api.c parser.c reader.c scanner.c) \
	cjson/cJSON.c protobuf-c/protobuf-c/protobuf-c.c libev/ev.c \
	$(addprefix llhttp/,api.c http.c llhttp.c) \
	$(patsubst $(SOURCES)/%,%,$(wildcard $(SOURCES)/c-ares/src/lib/*.c $(SOURCES)/mbedtls/library/*.c))
LIBRARY_OBJECTS = $(LIBRARY_FILES:%.c=$(LIB)/%.o)

# What configure would find, on any Linux.
CARES_HAS = ARPA_INET_H ARPA_NAMESER_H ERRNO_H FCNTL_H LIMITS_H NETDB_H NETINET_IN_H NETINET_TCP_H \
	NET_IF_H STDBOOL_H STDINT_H STRINGS_H STRING_H SYS_IOCTL_H SYS_PARAM_H SYS_SELECT_H \
	SYS_SOCKET_H SYS_TIME_H SYS_TYPES_H SYS_UIO_H TIME_H UNISTD_H AF_INET6 PF_INET6 BOOL_T \
	CLOCK_GETTIME_MONOTONIC FCNTL_O_NONBLOCK GETENV GETHOSTNAME GETTIMEOFDAY MSG_NOSIGNAL RECV \
	RECVFROM SEND SOCKADDR_IN6_SIN6_SCOPE_ID STRCASECMP STRDUP STRNCASECMP STRUCT_ADDRINFO \
	STRUCT_IN6_ADDR STRUCT_SOCKADDR_IN6 STRUCT_TIMEVAL WRITEV
CARES_TYPES = $(foreach call,RECV SEND RECVFROM,-D$(call)_TYPE_ARG1=int -D$(call)_TYPE_ARG3=size_t \
		-D$(call)_TYPE_ARG4=int -D$(call)_TYPE_RETV=ssize_t) \
	-D'RECV_TYPE_ARG2=void *' -D'SEND_TYPE_ARG2=void *' -DSEND_QUAL_ARG2=const \
	-DRECVFROM_TYPE_ARG2=void -D'RECVFROM_TYPE_ARG5=struct sockaddr' -DRECVFROM_TYPE_ARG6=socklen_t

$(LIB)/c-ares/%.o: OWN_FLAGS = $(CARES_HAS:%=-DHAVE_%=1) $(CARES_TYPES) -DTIME_WITH_SYS_TIME \
	-DCARES_BUILDING_LIBRARY -DCARES_RANDOM_FILE='"/dev/urandom"'
$(LIB)/libyaml/%.o: OWN_FLAGS = -DYAML_VERSION_STRING='""' \
	$(foreach part,MAJOR MINOR PATCH,-DYAML_VERSION_$(part)=0)
$(LIB)/cjson/%.o: OWN_FLAGS = -DCJSON_NESTING_LIMIT=32
$(LIB)/libev/%.o: OWN_FLAGS = -O2 -fno-strict-aliasing -DEV_STANDALONE -DEV_USE_EPOLL=1 \
	-DEV_USE_MONOTONIC=1 -DEV_USE_CLOCK_SYSCALL=0 -DEV_USE_FLOOR=1 -DEV_NO_THREADS \
	$(foreach unused,SELECT POLL LINUXAIO IOURING INOTIFY EVENTFD SIGNALFD TIMERFD,-DEV_USE_$(unused)=0)
$(LIB)/protobuf-c/%.o $(LIB)/llhttp/%.o: OWN_FLAGS = -O2
$(addprefix $(LIB)/mbedtls/library/,$(addsuffix .o,aes aesni aesce gcm chacha20 poly1305 sha256 \
	bignum_core ecp_curves)): OWN_FLAGS = -O2

$(LIB)/%.o: $(SOURCES)/%.c scripts/libraries.mk init/broker/mbedtls_config.h | $(TOOLCHAIN)
	@mkdir -p $(@D)
	$(Q)$(CC) $(COMMON_FLAGS) -Os -w -DNDEBUG $(OWN_FLAGS) -c $< -o $@

$(LIB)/libraries.a: $(LIBRARY_OBJECTS)
	$(call step,AR)rm -f $@ && $(AR) rcs $@ $^
