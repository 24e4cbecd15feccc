name: CI

on:
  push:
    branches: ["**"]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # the upgrade test builds the last release
      - uses: actions/setup-go@v6
        with:
          go-version: stable
      - uses: cachix/install-nix-action@v31
      - name: Install the Nix linters
        run: |
          nix build --no-link --print-out-paths --inputs-from . nixpkgs#statix nixpkgs#deadnix |
            sed 's,$,/bin,' >>"$GITHUB_PATH"
      - uses: mamba-org/setup-micromamba@v2 # for the real Python server that the tests repack
      - run: .ci/run
        env:
          MCP_BOX_DEV_ENGINE: private

  flake:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@v31
        with:
          enable_kvm: true
          extra_nix_config: system-features = nixos-test benchmark big-parallel kvm
      - run: nix flake check --all-systems --no-build
      - run: nix flake check --print-build-logs --max-jobs 1
