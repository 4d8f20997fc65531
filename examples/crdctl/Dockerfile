# From the repository's root: docker build -f examples/crdctl/Dockerfile .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -o /crdctl ./examples/crdctl

FROM scratch
COPY --from=build /crdctl /crdctl
USER 65532:65532
ENTRYPOINT ["/crdctl"]
