# docker build -f docker/Dockerfile -t berth-app .
#
#   --target binary    only /usr/local/bin/agent-init, for COPY --from
#   --target runtime   Python, Berth's SDK and agent-init, with no app
#   --target app       the runtime and docker/example (the default)

# Debian 12 with Python 3.11 or later, and pip.
ARG BASE=python:3.11-slim-bookworm

# scripts/image adds prebuilt/ to the context, so that its builds need no compiler and no network.
FROM $BASE AS build
COPY . /src
ARG SDK=berthos-sdk==0.2.1
RUN /src/docker/build.sh "$SDK" /out

FROM scratch AS binary
COPY --from=build /out/usr/local/bin/agent-init /usr/local/bin/agent-init
ENTRYPOINT ["/usr/local/bin/agent-init"]

FROM $BASE AS runtime
COPY --from=build /out /
WORKDIR /app
HEALTHCHECK CMD ["/usr/local/bin/agent-init", "--status"]
ENTRYPOINT ["/usr/local/bin/agent-init"]

FROM runtime AS app
COPY docker/example /app
RUN agent-init --compile-policy && agent-init --check-policy
