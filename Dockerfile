# This file is untested: it has not been built or run. docs/install.md says how to use it.

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
ARG TARGETOS TARGETARCH VERSION
RUN mkdir -p /out/usr/bin /out/tmp /data && chmod 1777 /out/tmp && \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/usr/bin/weir ./cmd/weir

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out /
COPY --from=build --chown=65532:65532 /data /var/lib/weir
USER 65532:65532
# Inside a container, loopback could not be published. Every route but /healthz and the page itself needs the token.
ENV WEIR_DATA=/var/lib/weir WEIR_HTTP=:7401
VOLUME /var/lib/weir
EXPOSE 7400/tcp 7400/udp 7401/tcp
ENTRYPOINT ["/usr/bin/weir"]
CMD ["node"]
