# Python 3.11 or later, with venv and git.
ARG BASE=python:3.11-bookworm
ARG AGENT_INIT=agent-init

FROM $AGENT_INIT AS agent-init-binary

FROM $BASE
COPY --from=agent-init-binary /usr/local/bin/agent-init /usr/local/bin/agent-init
WORKDIR /app
COPY berth.yml agent.py ./
RUN agent-init --compile-policy && ln -s /app/agent.py /usr/local/bin/agent
ENTRYPOINT ["/usr/local/bin/agent-init"]
