{ pkgs }:
{
  description = "Node.js, which runs npm:PACKAGE servers";
  utilities = [ "node" "npm" "bash" ];
  network = "none";
  workspace = "rw";

  package = pkgs.nodejs;
  program = "node";
  packages = [
    pkgs.bash
    pkgs.coreutils
    pkgs.nodejs
  ];
  caCertificates = true;
}
