# tests/e2e as one program, mcp-box-e2e, which needs neither Go nor a checkout.
{ pkgs }:
let
  go = import ../../nix/go.nix { inherit pkgs; };
in
pkgs.buildGoModule (
  go.vendoring
  // {
    pname = "mcp-box-e2e";
    inherit (go) version;
    src = go.source [
      ../../VERSION
      ../../catalog
      ../../nix/images.json
      ../../tests
      (go.goFiles ../..)
    ];
    env.CGO_ENABLED = 0;
    buildPhase = ''
      runHook preBuild
      go test -c -vet=off -o "$GOPATH/bin/mcp-box-e2e" ./tests/e2e
      runHook postBuild
    '';
    doCheck = false;
  }
)
