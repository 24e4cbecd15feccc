# One of each bundled server, so that the modules load their images for the
# suite, and a package. The names leave the bundled ones free for the suite.
{ pkgs, ... }:
{
  programs.mcp-box = {
    enable = true;
    servers = {
      my-shell = {
        server = "shell";
        workspace = "~/work";
      };
      my-sqlite.server = "sqlite";
      my-files.server = "filesystem";
      my-fetch.server = "fetch";
      my-package = {
        package = pkgs.hello;
        args = [ "--greeting=from a package" ];
      };
    };
  };
}
