# From the repository's root: docker build -f docker/Dockerfile -t walfeed .
#
# Both stages are of one Debian release, because the binary uses the system's OpenSSL, zlib and libc.

FROM rust:1.95-slim-bookworm AS build
RUN apt-get update \
 && apt-get install --yes --no-install-recommends cmake g++ make pkg-config libssl-dev zlib1g-dev
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --locked --release --features aws --bin walfeed \
 && cp target/release/walfeed /walfeed

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates libssl3 \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 65532 walfeed \
 && useradd --uid 65532 --gid 65532 --no-log-init --home-dir /nonexistent --shell /usr/sbin/nologin walfeed
COPY --from=build /walfeed /usr/local/bin/walfeed
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 9464
ENTRYPOINT ["walfeed"]
CMD ["--help"]
