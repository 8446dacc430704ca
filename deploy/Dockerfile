# Build from the top of the repository: docker build -f deploy/Dockerfile -t anchord .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /source
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -buildvcs=false \
    -ldflags "-s -w -X github.com/anchord/anchord/internal/cli.Version=$VERSION" -o /image/usr/local/bin/ ./cmd/...
# A new volume takes its owner from the directory that it is mounted on.
RUN install -d -o 65532 -g 65532 -m 0700 /image/data /image/public \
 && install -d -m 1777 /image/tmp \
 && install -D -m 0644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt

# The Compose files run this once, to hand public keys round. No server runs in it.
FROM busybox:1.37 AS setup
COPY --from=build /image/ /
COPY deploy/compose/setup /usr/local/bin/setup
WORKDIR /volumes
RUN mkdir -m 0700 public log log-2 witness-a witness-b witness-c && chown 65532:65532 ./*
USER 65532:65532
ENTRYPOINT ["sh", "/usr/local/bin/setup"]

FROM scratch AS anchord
COPY --from=build /image/ /
ENV PATH=/usr/local/bin ANCHORD_DATA=/data ANCHORD_LISTEN=0.0.0.0:8080
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["anchord"]
CMD ["serve"]
