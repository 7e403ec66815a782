ARG RUNTIME=berth-runtime
FROM $RUNTIME
COPY . /app/apps
RUN for manifest in apps/*/berth.yml; do agent-init --compile-policy "$manifest" || exit; done
ENV BERTH_APPS='[{"name":"notes","workingDir":"/app/apps/notes"},{"name":"search","workingDir":"/app/apps/search"}]'
ENV AGENT_INIT_LOG_FORMAT=text
