ARG GO_IMAGE=golang:1.26-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY . .
ARG VERSION
# PostgreSQL's parser is C. Linked statically, and with Go's own look-ups of hosts
# and users, the program needs nothing from the image that it runs in.
RUN CGO_ENABLED=1 go build -tags netgo,osusergo -o /shardhelm \
    -ldflags "-s -w -extldflags -static -X github.com/shardhelm/shardhelm/internal/app/cli.release=${VERSION}" .
RUN mkdir -p /empty/tmp

FROM ${RUNTIME_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /shardhelm /usr/local/bin/shardhelm
COPY --from=build --chown=65532:65532 /empty/ /
USER 65532:65532
ENV PATH=/usr/local/bin:/usr/bin:/bin SHARDHELM_LISTEN=:8080 SHARDHELM_LOG_JSON=true
EXPOSE 8080 6432 6433
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["shardhelm", "health"]
ENTRYPOINT ["shardhelm"]
CMD ["serve"]
