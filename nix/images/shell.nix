{ pkgs, buildServer }:
{
  description = "Run shell commands";
  utilities = [ "bash" "rg" "fd" "git" "curl" "jq" "sqlite3" "tar" "gzip" "grep" "sed" "awk" "find" ];
  network = "none";
  workspace = "rw";
  memory = "1g";
  pids = 512;
  tmpfs = "256m";

  package = buildServer "shell";
  portable = [ (pkgs.lib.getExe' pkgs.bash "bash") ];
  packages = [
    pkgs.bash
    pkgs.coreutils
    pkgs.curl
    pkgs.fd
    pkgs.findutils
    pkgs.gawk
    pkgs.gitMinimal
    pkgs.gnugrep
    pkgs.gnused
    pkgs.gnutar
    pkgs.gzip
    pkgs.jq
    pkgs.ripgrep
    pkgs.sqlite
  ];
  caCertificates = true;
  env.PAGER = "cat"; # git's default pager is not here
}
