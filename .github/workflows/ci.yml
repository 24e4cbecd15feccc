name: CI

on:
  push:
    branches: ["**"]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  TMPDIR: /tmp # or install-nix-action moves it under the runner's home, which other users cannot enter
  MCP_BOX_DEV_ENGINE: private

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0 # the upgrade test builds the last release
      - uses: ./.github/actions/set-up
      - uses: cachix/install-nix-action@v31
      - uses: mamba-org/setup-micromamba@v3 # for the linters, and the real Python server that the tests repack
        with:
          init-shell: none
      - name: Allow user namespaces, without which the tests of mounts are skipped
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  # The virtual machine is made anew each time: its files are root's, so actions/cache cannot keep them.
  platforms:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - uses: cachix/install-nix-action@v31
        with:
          enable_kvm: true
      - run: make test-platforms

  kube:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - uses: cachix/install-nix-action@v31
      - uses: mamba-org/setup-micromamba@v3 # for Kubernetes
        with:
          init-shell: none
      - run: make test-kube

  flake:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
        with:
          go-cache: false
      - uses: cachix/install-nix-action@v31
        with:
          enable_kvm: true
          extra_nix_config: system-features = nixos-test benchmark big-parallel kvm
      - name: Evaluate the packages and shells of every system
        run: |
          for output in packages devShells; do
            nix eval --json ".#$output" --apply 'builtins.mapAttrs (_: builtins.mapAttrs (_: each: each.drvPath))'
          done
      - run: nix flake check --print-build-logs --max-jobs 1
