#!/usr/bin/env bash
# usage: dist.sh DIR [OS-ARCH...]
# Builds the launcher as DIR/mcp-box-OS-ARCH, and writes DIR/checksums.txt.
#
#   IMAGE_DIGESTS   what publish-images.sh printed; the launcher runs only those images
#   REGISTRY        where they are, if not in the launcher's default registry
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

[[ -n ${1:-} ]] || die "usage: dist.sh DIR [OS-ARCH...]"
dir=$(realpath -m -- "$1")
platforms=("${@:2}")
((${#platforms[@]})) || platforms=({linux,darwin}-{amd64,arm64})

ldflags="-s -w"
# Set but empty means that publishing failed, and must not give an unpinned binary.
if [[ -v IMAGE_DIGESTS ]]; then
	pair='[a-z0-9._-]+=sha256:[0-9a-f]{64}'
	[[ $IMAGE_DIGESTS =~ ^$pair(,$pair)*$ ]] || die "IMAGE_DIGESTS must be NAME=sha256:HEX,..."
	ldflags+=" -X github.com/lowcache/mcp-box.ImageDigests=$IMAGE_DIGESTS"
fi
if [[ -n ${REGISTRY:-} ]]; then
	check_registry "$REGISTRY"
	ldflags+=" -X github.com/lowcache/mcp-box.Registry=$REGISTRY"
fi

mkdir -p "$dir"
for platform in "${platforms[@]}"; do
	say "building mcp-box-$platform"
	GOOS=${platform%-*} GOARCH=${platform#*-} go -C "$root" build -trimpath -buildvcs=false \
		-ldflags "$ldflags" -o "$dir/mcp-box-$platform" ./launcher/cmd/mcp-box
done
cd "$dir"
sha256sum "${platforms[@]/#/mcp-box-}" >checksums.txt
