##@ Package and install (no root needed)

CONTAINER_TOOL ?= $(firstword $(shell command -v docker podman buildah) docker)
# The defaults name no registry. bundle/, catalog/ and charts/ are committed with them.
IMG ?= mountpoint-operator:dev
BUNDLE_IMG ?= mountpoint-operator-bundle:dev
CATALOG_IMG ?= mountpoint-operator-catalog:dev

# The demo and the suites use the release that `make mount-s3` has downloaded.
MOUNT_S3 ?= $(abspath $(wildcard bin/mount-s3))
export MOUNT_S3

.PHONY: generate-packaging
generate-packaging: generate-api generate-rights
	go run ./hack/packaging

.PHONY: bundle
bundle: ## Write bundle/, catalog/ and the chart's generated files, for IMG and BUNDLE_IMG.
	go run ./hack/packaging -image '$(IMG)' -bundle-image '$(BUNDLE_IMG)'

.PHONY: chart
chart: ## Package the Helm chart into dist/.
	"$$(hack/tools.sh helm)" package --destination dist charts/mountpoint-operator

PLATFORMS ?= linux/amd64 linux/arm64

.PHONY: binaries
binaries: ## Build the binary into dist/, for each of PLATFORMS.
	for platform in $(PLATFORMS); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} hack/build.sh -trimpath -o dist/mountpoint-operator-$${platform/\//-} .; \
	done

.PHONY: image
image: ## Build IMG from the Dockerfile; BUILD_FLAGS adds --build-arg, --platform and the like.
	$(CONTAINER_TOOL) build $(BUILD_FLAGS) --tag '$(IMG)' .

.PHONY: bundle-image
bundle-image: bundle ## Build BUNDLE_IMG.
	$(CONTAINER_TOOL) build $(BUILD_FLAGS) --file bundle.Dockerfile --tag '$(BUNDLE_IMG)' .

.PHONY: catalog-image
catalog-image: bundle ## Build CATALOG_IMG, which lists BUNDLE_IMG.
	$(CONTAINER_TOOL) build $(BUILD_FLAGS) --file catalog.Dockerfile --tag '$(CATALOG_IMG)' .

.PHONY: mount-s3
mount-s3: ## Download the image's mount-s3 release into bin/, and check its signature.
	hack/mount-s3.sh bin/mount-s3-release
	ln -sf mount-s3-release/bin/mount-s3 bin/mount-s3
	@bin/mount-s3 --version || { rm bin/mount-s3; echo "mount-s3 does not run here; it needs Linux and libfuse 2 (Debian's libfuse2)" >&2; exit 1; }

.PHONY: quickstart
quickstart: build ## Install IMG, an S3 server and a pod with a volume on kubectl's current context.
	@hack/quickstart.sh up '$(IMG)'

.PHONY: quickstart-down
quickstart-down: build ## Remove all that, with the data.
	@hack/quickstart.sh down
