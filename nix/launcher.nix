# The launcher. It is told where its flake is and which tags its images have,
# so it runs exactly the images of its own version, but building it builds none.
{
  lib,
  go,
  images,
}:
let
  flake = go.source [
    ../flake.nix
    ../flake.lock
    ../VERSION
    ../catalog
    ../launcher
    ../nix
    ../servers
    (go.goFiles ../.)
  ];
  tags = lib.mapAttrsToList (name: image: "${name}=${image.imageTag}") images;
  set = variable: value: "-X github.com/lowcache/mcp-box.${variable}=${value}";
in
go.buildProgram {
  main = "launcher/cmd/mcp-box";
  ldflags = [
    (set "Flake" "path:${flake}")
    (set "ImageTags" (builtins.concatStringsSep "," tags))
  ];
  passthru = { inherit images; };
  meta.description = "Run MCP servers in locked-down Docker sandboxes";
}
