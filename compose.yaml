# The demo stack. It has not been run: see docs/install.md.
#
#   (umask 077; echo "LEVEE_ADMIN_TOKEN=$(openssl rand -hex 16)" >> .env)   # once; every compose command reads it
#   docker compose up --build
#
# The services share one network, as in a pod, so the files in config/ work as they are and Redis stays on loopback.
name: levee

x-program: &program
  build: .
  network_mode: service:network
  environment:
    LEVEE_ADMIN_TOKEN: ${LEVEE_ADMIN_TOKEN:?put a long random value for it in .env}
  stop_grace_period: 35s
  restart: unless-stopped

services:
  # Only holds the network. If a real service did, its restart would cut off the others.
  network:
    image: redis:7-bookworm
    entrypoint: sleep infinity
    init: true
    user: nobody
    ports:
      - 127.0.0.1:8080:8080 # the gateway
      - 127.0.0.1:8090:8090 # its dashboard
    restart: unless-stopped

  redis:
    image: redis:7-bookworm
    command: redis-server --bind 127.0.0.1 --appendonly yes --appendfsync always
    network_mode: service:network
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
