# Where scripts/in-container builds and tests agent-init, on a system that is not Debian.
ARG BASE=debian:12-slim
FROM $BASE
COPY lib.sh /usr/local/lib/
RUN bash -ec '. /usr/local/lib/lib.sh; install_build_packages'
ARG PACKAGES
RUN bash -ec '. /usr/local/lib/lib.sh; install_packages $PACKAGES'
