#!/usr/bin/env bash
# usage: publish-images.sh DIR REGISTRY
# Pushes each DIR/NAME/{amd64,arm64}.tar as one multi-arch image,
# REGISTRY/mcp-box-NAME:VERSION, with Docker's stored credentials. It prints
# NAME=DIGEST,... for dist.sh.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

[[ $# == 2 && -d $1 ]] || die "usage: publish-images.sh DIR REGISTRY"
dir=$1 registry=$2
check_registry "$registry"
version=$(<"$root/VERSION")

# Nothing is pushed unless everything is there.
for image in "$dir"/*; do
	for arch in amd64 arm64; do
		[[ -s $image/$arch.tar ]] || die "$image/$arch.tar is missing; run image-archives.sh on an $arch machine"
	done
done

crane=$(crane_path)
digests=()
for image in "$dir"/*; do
	name=${image##*/}
	tag=$registry/mcp-box-$name:$version
	say "pushing $tag"
	manifests=()
	for arch in amd64 arm64; do
		manifests+=(--manifest "$("$crane" push "$image/$arch.tar" "$tag-$arch")")
	done
	# The digest is of what was sent, never read back through a tag that could have moved.
	index=$("$crane" index append --docker-empty-base "${manifests[@]}" --tag "$tag")
	[[ $index == *@sha256:* ]] || die "crane gave no digest for $tag"
	digests+=("$name=${index##*@}")
done
(IFS=, && echo "${digests[*]}")
