FROM golang:1.26 AS build
ENV CGO_ENABLED=0
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -o /out/ ./cmd/outfeed ./examples/tenants ./examples/i18n

FROM scratch AS base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /tmp /tmp
COPY --from=build --chown=65532:65532 /srv /data
ENV PATH=/bin
USER 65532:65532
WORKDIR /data

FROM base AS examples
COPY --from=build /out/tenants /out/i18n /bin/

FROM base AS outfeed
COPY --from=build /out/outfeed /bin/
# A published port does not reach loopback. Beyond it, serve asks for tokens or --allow-unauthenticated.
ENV OUTFEED_LISTEN=0.0.0.0
EXPOSE 7070 7071
ENTRYPOINT ["outfeed"]
CMD ["serve"]
