{ pkgs }:
let
  shell = import ./shell.nix {
    inherit pkgs;
    buildServer = null;
  };
  node = import ./node.nix { inherit pkgs; };
  python = import ./python.nix { inherit pkgs; };
in
{
  description = "The shell's utilities with Node, Python, make and a C compiler";
  utilities = shell.utilities ++ [ "node" "npm" "tsx" "python3" "uv" "make" "cc" ];
  network = "none";
  workspace = "rw";
  memory = "2g";
  pids = 1024;
  tmpfs = "1g";

  package = pkgs.bash;
  program = "bash";
  packages = shell.packages ++ node.packages ++ python.packages ++ [
    pkgs.gnumake
    pkgs.stdenv.cc
  ];
  native = true;
  caCertificates = true;
  env = shell.env // node.env // python.env // {
    UV_LINK_MODE = "copy"; # its cache is never on the workspace's file system
  };
}
