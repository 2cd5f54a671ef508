# From the top of the checkout: docker build -f packaging/Dockerfile -t procura .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/procura ./cmd/procura \
 && mkdir -p /out/data /out/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/procura /procura
COPY --from=build --chown=65532:65532 /out/data /data
COPY --from=build --chown=65532:65532 /out/tmp /tmp
USER 65532:65532
# /data is used only without PROCURA_DATABASE_URL. The key, and the TLS files, are mounted.
ENV PROCURA_HOME=/data PROCURA_KEY_FILE=/run/secrets/procura-key
VOLUME /data
EXPOSE 7417
ENTRYPOINT ["/procura"]
CMD ["serve", "--listen", ":7417", "--tls-cert", "/run/secrets/tls.crt", "--tls-key", "/run/secrets/tls.key"]
