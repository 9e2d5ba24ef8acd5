# The default target is usher. The target "examples" has the example plugins, for deploy/sidecar.
ARG BUILDER=golang:1.26

# A builder needs only /usr/local/go and CA roots: no step uses a shell.
FROM ${BUILDER} AS build
ARG VERSION=dev
ENV CGO_ENABLED=0 GOFLAGS="-trimpath '-ldflags=-s -w -X main.release=${VERSION}'"
COPY . /src
# It stays empty, and becomes the data folder. Some builders make it only for a step that runs in it.
WORKDIR /out/lib/usher
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    ["/usr/local/go/bin/go", "build", "-C", "/src", "-o", "/out/", "./cmd/usher", "./plugins/examples/serve"]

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
