# The default target is usher. The target "examples" has the example plugins, for deploy/sidecar.
ARG BUILDER=golang:1.26

# It needs only go and the CA roots of its image: no step uses a shell.
FROM ${BUILDER} AS build
ARG VERSION=dev
ENV CGO_ENABLED=0 GOFLAGS="-trimpath '-ldflags=-s -w -X main.release=${VERSION}'"
# An empty folder, which becomes the data folder.
WORKDIR /out/lib/usher
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    ["go", "build", "-o", "/out/", "./cmd/usher", "./plugins/examples/serve"]

FROM scratch AS examples
COPY --from=build /out/serve /serve
USER 65532:65532
ENTRYPOINT ["/serve"]

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /out/lib /var/lib
COPY --from=build /out/usher /usher
# This makes /var/lib/usher the default of --data-dir.
ENV XDG_CONFIG_HOME=/var/lib
# By number, so that the kubelet can tell that it is not root.
USER 65532:65532
EXPOSE 8443 8444 9090
ENTRYPOINT ["/usher"]
CMD ["serve"]
