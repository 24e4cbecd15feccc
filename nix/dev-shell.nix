{ pkgs }:
pkgs.mkShell {
  packages = [
    pkgs.actionlint
    pkgs.curl
    pkgs.deadnix
    pkgs.fd
    pkgs.git
    pkgs.gnumake
    pkgs.go
    pkgs.golangci-lint
    pkgs.jq
    pkgs.micromamba
    pkgs.mypy
    pkgs.nodejs
    pkgs.python3Packages.flake8
    pkgs.ripgrep
    pkgs.shellcheck
    pkgs.sqlite
    pkgs.statix
    pkgs.uv
  ];
  env.CGO_ENABLED = 0;
}
