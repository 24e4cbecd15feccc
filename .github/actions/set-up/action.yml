name: Set up the runner
description: Makes room for the images, and installs the Go of go.mod

inputs:
  go-cache:
    description: Whether to use the Go caches of earlier runs, which a job that publishes must not
    default: "true"

runs:
  using: composite
  steps:
    - name: Remove large SDKs that no job uses
      shell: bash
      run: sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /usr/share/swift

    # The pinned linter cannot read a later Go's library. go-version-file would
    # take go.mod's version to the letter, without the fixes of its later patches.
    - name: Find the Go release of go.mod
      id: go
      shell: bash
      run: sed -nE 's/^go ([0-9]+\.[0-9]+).*/version=\1.x/p' go.mod >>"$GITHUB_OUTPUT"
    - uses: actions/setup-go@v7
      with:
        go-version: ${{ steps.go.outputs.version }}
        check-latest: true
        cache: ${{ inputs.go-cache }}
