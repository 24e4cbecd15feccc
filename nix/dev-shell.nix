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
    pkgs.nodejs
    pkgs.ripgrep
    pkgs.shellcheck
    pkgs.sqlite
    pkgs.statix
  ];
  env.CGO_ENABLED = 0;
}
