FROM --platform=$BUILDPLATFORM golang:1.27-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY sdk/go/go.mod sdk/go/go.sum sdk/go/
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/hearth ./cmd/server

# The image has no Python, so it serves GGUF models and converts no safetensors.
# Hearth downloads llama.cpp's release on first start. That needs OpenMP,
# OpenSSL 3 and, on arm64, glibc 2.38: Debian 12, Alpine and scratch won't do.
FROM debian:trixie-slim AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libgomp1 libssl3t64 libstdc++6 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home hearth \
    && install -d -o hearth -g hearth /data /sessions
COPY --from=build /out/hearth /usr/local/bin/hearth

USER 10001:10001
# /data keeps the runtime, the models, the token and the generated data key. Conversations stay in
# memory unless HEARTH_DATA_DIR=/sessions, which needs a volume of its own.
ENV HEARTH_ADDR=0.0.0.0:8080 HEARTH_CACHE_DIR=/data/cache XDG_CONFIG_HOME=/data/config XDG_CACHE_HOME=/data/shaders
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=3s --start-period=10s \
    CMD curl --fail --silent --noproxy '*' "http://127.0.0.1:${HEARTH_ADDR##*:}/healthz" || exit 1
ENTRYPOINT ["hearth"]
CMD ["serve"]

# The Vulkan loader, Mesa's drivers for AMD and Intel, and the libraries that NVIDIA's driver
# needs. NVIDIA's container toolkit mounts that driver.
FROM base AS gpu
USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends libvulkan1 mesa-vulkan-drivers libegl1 libxext6 \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001
ENV NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility

# The last stage is the default.
FROM base AS cpu
