# One image with both programs. It has not been built or run: see docs/install.md.
FROM rust:1-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends cmake
WORKDIR /levee
COPY . .
RUN cargo build --locked --release --bin levee --bin levee-backend

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl && rm -rf /var/lib/apt/lists/* \
    && useradd --system --user-group --uid 999 --create-home --home-dir /var/lib/levee levee
COPY --from=build /levee/target/release/levee /levee/target/release/levee-backend /usr/local/bin/
COPY config/levee.toml config/backend.toml config/wordpress.toml config/mediawiki.toml config/magento.toml \
  config/drupal.toml /etc/levee/
USER 999:999
WORKDIR /var/lib/levee
EXPOSE 8080
CMD ["levee", "--config", "/etc/levee/levee.toml", "--listen", "0.0.0.0:8080"]
