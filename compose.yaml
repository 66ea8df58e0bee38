# `docker compose up -d`, and then `docker compose logs` for the admin token.
services:
  gateway:
    image: fumehood-gateway
    build:
      context: .
      dockerfile: Dockerfile.gateway
    environment:
      - ANTHROPIC_API_KEY
      - ANTHROPIC_BASE_URL
      - OPENAI_API_KEY
      - OPENAI_BASE_URL
      - FUMEHOOD_MODEL
      - FUMEHOOD_DATABASE_URL
      - FUMEHOOD_SECRETS_KEY
    ports:
      - "127.0.0.1:7411:7411"
    volumes:
      # Sandboxes are this container's siblings on the same engine.
      - ${FUMEHOOD_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - data:/data
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # Longer than drainTimeoutMs.
    stop_grace_period: 30s
    logging:
      driver: local

volumes:
  data:
