name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  images:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        run: |
          if [ "$GITHUB_REF_NAME" != "v$(cat VERSION)" ]; then
            echo "the tag is $GITHUB_REF_NAME, but VERSION says $(cat VERSION)" >&2
            exit 1
          fi
      - uses: ./.github/actions/set-up
        with:
          go-cache: false
      - uses: cachix/install-nix-action@v31
      - run: scripts/image-archives.sh "$RUNNER_TEMP/images"
      - uses: actions/upload-artifact@v7
        with:
          name: images-${{ matrix.runner }}
          path: ${{ runner.temp }}/images
          if-no-files-found: error
          retention-days: 7 # long enough to run a failed job again

  publish-images:
    needs: [ci, images]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    outputs:
      digests: ${{ steps.push.outputs.digests }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
        with:
          go-cache: false
      - uses: actions/download-artifact@v8
        with:
          pattern: images-*
          merge-multiple: true
          path: ${{ runner.temp }}/images
      - name: Push multi-arch images
        id: push
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          digests=$(scripts/publish-images.sh "$RUNNER_TEMP/images" "ghcr.io/${GITHUB_REPOSITORY_OWNER,,}")
          echo "digests=$digests" >>"$GITHUB_OUTPUT"

  publish-binaries:
    needs: publish-images
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
        with:
          go-cache: false
      - name: Build the launcher, pinned to those images
        env:
          IMAGE_DIGESTS: ${{ needs.publish-images.outputs.digests }}
        run: REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" make dist
      - uses: actions/attest-build-provenance@v4
        with:
          subject-checksums: dist/checksums.txt
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
