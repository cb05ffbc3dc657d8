# One image for every role. Each base image and download is an argument: see docs/install.md#mirroring.
ARG GO_IMAGE=docker.io/library/golang:1.26-trixie
ARG RCLONE_IMAGE=docker.io/rclone/rclone:1.73.3
ARG BASE_IMAGE=docker.io/library/debian:trixie-slim

FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS operator
ARG GOPROXY=https://proxy.golang.org,direct
ARG GOFLAGS=-trimpath
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN GOOS=linux GOARCH=$TARGETARCH hack/build.sh -o /out/mountpoint-operator .

FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS mountpoint
# hack/mount-s3.sh has the defaults.
ARG MOUNT_S3_URL
ARG MOUNT_S3_KEYS_URL
ARG MOUNT_S3_FINGERPRINTS
ARG TARGETARCH
COPY hack/mount-s3.sh hack/versions.env /hack/
RUN /hack/mount-s3.sh /out "$TARGETARCH"

FROM ${RCLONE_IMAGE} AS rclone

FROM ${BASE_IMAGE}
ARG DEBIAN_MIRROR=http://deb.debian.org
# A base image that already has s3fs, libfuse 2 and root certificates needs no package mirror, nor Debian.
# libfuse would run fusermount, which needs privileges, rather than ask the mounter for the descriptor.
RUN if ! { command -v s3fs && ldconfig -p | grep -q 'libfuse\.so\.2' && [ -s /etc/ssl/certs/ca-certificates.crt ]; }; then \
      find /etc/apt -type f \( -name '*.list' -o -name '*.sources' \) -exec sed -i "s|http://deb.debian.org|$DEBIAN_MIRROR|" {} + && \
      apt-get update && \
      DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates libfuse2 s3fs && \
      rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb; \
    fi && \
    rm -f /bin/fusermount /bin/fusermount3 && \
    echo 'nonroot:x:65532:65532::/:/usr/sbin/nologin' >>/etc/passwd
COPY --from=rclone /usr/local/bin/rclone /usr/local/bin/rclone
COPY --from=mountpoint /out /opt/aws/mountpoint-s3
RUN ln -s /opt/aws/mountpoint-s3/bin/mount-s3 /usr/local/bin/mount-s3 && mount-s3 --version && s3fs --version && rclone version
COPY LICENSE /licenses/LICENSE
COPY --from=operator /out/mountpoint-operator /usr/local/bin/mountpoint-operator
LABEL org.opencontainers.image.title=mountpoint-operator \
      org.opencontainers.image.description="S3 buckets as Kubernetes volumes" \
      org.opencontainers.image.source=https://github.com/mountpoint-operator/mountpoint-operator \
      org.opencontainers.image.licenses=Apache-2.0
USER 65532:65532
ENTRYPOINT ["mountpoint-operator"]
