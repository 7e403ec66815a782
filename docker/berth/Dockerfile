# Puts agent-init in place of the boot chain of an image that Berth built. Run `make image` first.
#
#   docker build -f docker/berth/Dockerfile --build-arg BERTH_IMAGE=my-app -t my-app:moved docker
#
# The apps, SDKs, daemons, variables and working folder stay as they are.
ARG BERTH_IMAGE
ARG AGENT_INIT=agent-init
FROM $AGENT_INIT AS binary

FROM $BERTH_IMAGE
COPY --from=binary /usr/local/bin/agent-init /usr/local/bin/agent-init
COPY services.yml /etc/agent-init/services.yml
COPY berth/services.yml /etc/agent-init/more.yml
RUN cd /etc/agent-init && sed '1,/^services:/d' more.yml >>services.yml && rm more.yml && \
    chmod 644 services.yml
HEALTHCHECK CMD ["/usr/local/bin/agent-init", "--status"]
# This clears the image's command too. Each app gets the runtime that its manifest or files call for.
ENTRYPOINT ["/usr/local/bin/agent-init", "--berth"]
