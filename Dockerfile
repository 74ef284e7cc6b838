FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
ARG TARGETARCH
ARG VERSION=dev
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -buildvcs=false -o /out/ \
    -ldflags "-s -w -X $(go list -m)/cmd/internal/version.Version=$VERSION" \
    ./cmd/kvcache-operator ./cmd/kvcache-supervisor ./cmd/kvcache-etcd

FROM scratch
COPY --from=build /out/ /
USER 65532:65532
ENTRYPOINT ["/kvcache-operator"]
