# Python 3.11 or later, with venv and git.
ARG BASE=python:3.11-bookworm
ARG AGENT_INIT=agent-init

FROM $AGENT_INIT AS agent-init-binary

FROM $BASE
COPY --from=agent-init-binary /usr/local/bin/agent-init /usr/local/bin/agent-init
WORKDIR /app
COPY berth.yml agent.py ./
RUN agent-init --compile-policy && ln -s /app/agent.py /usr/local/bin/agent
# Whole paths, so that docker run -w can choose another folder.
ENV BERTH_MANIFEST_PATH=/app/berth.yml BERTH_CAPABILITY_POLICY=/app/.berth/capability-policy.json
ENV AGENT_INIT_LOG_FORMAT=text
ENTRYPOINT ["/usr/local/bin/agent-init"]
