# The demo stack. It has not been run: see docs/install.md.
#
#   LEVEE_ADMIN_TOKEN=$(openssl rand -hex 16) docker compose up --build
#
# The three share Redis's network, as in a pod, so the files in config/ work as they are and Redis stays on loopback.
name: levee

x-program: &program
  build: .
  network_mode: service:redis
  environment:
    LEVEE_ADMIN_TOKEN: ${LEVEE_ADMIN_TOKEN:?set it to a long random value}
  stop_grace_period: 35s
  restart: unless-stopped

services:
  redis:
    image: redis:7-bookworm
    command: redis-server --bind 127.0.0.1 --appendonly yes --appendfsync always
    ports:
      - 127.0.0.1:8080:8080 # the gateway
      - 127.0.0.1:8090:8090 # its dashboard
    volumes:
      - redis:/data
    healthcheck:
      test: redis-cli -e ping
      interval: 2s
    restart: unless-stopped

  backend:
    <<: *program
    command: levee-backend --config /etc/levee/backend.toml --demo-data
    volumes:
      - database:/var/lib/levee
    depends_on:
      redis: { condition: service_healthy }
    healthcheck:
      test: curl -fs http://127.0.0.1:8081/readyz
      interval: 2s
      start_period: 30s

  gateway:
    <<: *program
    command: levee --config /etc/levee/levee.toml --listen 0.0.0.0:8080 --admin 0.0.0.0:8090
    depends_on:
      backend: { condition: service_healthy }
    healthcheck:
      test: curl -fs http://127.0.0.1:8090/readyz
      interval: 2s

volumes:
  redis:
  database:
