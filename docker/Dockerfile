# docker build -f docker/Dockerfile -t berth-app .
#
#   --target binary    only /usr/local/bin/agent-init, for COPY --from
#   --target runtime   Python, Berth's SDK and agent-init, with no app
#   --target app       the runtime and docker/example (the default)

# Debian 12 with Python 3.11 or later, and pip.
ARG BASE=python:3.11-slim-bookworm

# Only scripts/image puts a finished binary in the context: .dockerignore leaves build/ out.
FROM $BASE AS build
COPY . /src
RUN cd /src && test -f build/agent-init || bash -ec '. scripts/lib.sh; install_build_packages; make'

FROM scratch AS binary
COPY --from=build /src/build/agent-init /usr/local/bin/agent-init
ENTRYPOINT ["/usr/local/bin/agent-init"]

FROM $BASE AS runtime
ARG SDK=berthos-sdk==0.2.1
RUN pip install --no-cache-dir --root-user-action ignore "$SDK"
COPY --from=build /src/build/agent-init /usr/local/bin/agent-init
WORKDIR /app
HEALTHCHECK CMD ["/usr/local/bin/agent-init", "--status"]
ENTRYPOINT ["/usr/local/bin/agent-init"]

FROM runtime AS app
COPY docker/example .
# A new volume takes its mode from the image, and would otherwise be for root alone.
RUN agent-init --compile-policy && agent-init --check-policy && mkdir -m 1777 /workspace
# Whole paths, so that docker run -w can choose another folder.
ENV BERTH_MANIFEST_PATH=/app/berth.yml BERTH_CAPABILITY_POLICY=/app/.berth/capability-policy.json \
    BERTH_APP_ENTRY=/app/src/app.py
ENV AGENT_INIT_LOG_FORMAT=text
