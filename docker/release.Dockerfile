# The published image, for each architecture: only the binary, for COPY --from.
# The context is build/, once `make dist` has run for each of them.
FROM scratch
ARG VERSION
ARG TARGETARCH
COPY agent-init-$VERSION-linux-$TARGETARCH /usr/local/bin/agent-init
ENTRYPOINT ["/usr/local/bin/agent-init"]
