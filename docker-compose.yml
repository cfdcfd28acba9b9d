name: hearth

services:
  hearth: &hearth
    build: .
    ports:
      - "127.0.0.1:${HEARTH_PORT:-8080}:8080"
    # Each is passed on only if it is set in your shell or in .env.
    environment:
      HEARTH_TOKEN:
      HEARTH_MODEL:
      HEARTH_CONTEXT_SIZE:
      HEARTH_PARALLEL:
      HEARTH_DEVICE:
      HEARTH_DATA_DIR: # /sessions keeps conversations across restarts
      HEARTH_DATA_KEY:
      HEARTH_RETENTION:
      HEARTH_ALLOW_ORIGIN:
      HEARTH_ALLOW_HOST:
    volumes:
      - models:/data
      - sessions:/sessions
    init: true
    read_only: true
    tmpfs:
      - /tmp
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  # Each of these replaces the service above: docker compose up hearth-gpu
  hearth-gpu: # NVIDIA
    <<: *hearth
    profiles: [gpu]
    build: {context: ., target: gpu}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu, compute, graphics, utility]}

  hearth-mesa: # AMD and Intel
    <<: *hearth
    profiles: [mesa]
    build: {context: ., target: gpu}
    devices: [/dev/dri]
    group_add: ["${HEARTH_RENDER_GID:-992}"] # the group of /dev/dri/renderD128 on the host

volumes:
  models:
  sessions:
