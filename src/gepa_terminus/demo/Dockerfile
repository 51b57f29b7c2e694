# The image that every starter task builds on.
# scripts/private-engine.sh reads the FROM and ARG lines to build it without a registry.
FROM debian:bookworm-slim
ARG PACKAGES="tmux asciinema python3 python3-pytest procps"
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $PACKAGES \
    && rm -rf /var/lib/apt/lists/*
