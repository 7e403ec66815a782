# Two apps in one container, each under its own uid and policy. Run `make image` first.
services:
  apps:
    build:
      context: .
      network: none
      args:
        RUNTIME: ${RUNTIME:-berth-runtime}
    network_mode: none
    volumes:
      - workspace:/workspace

volumes:
  workspace:
