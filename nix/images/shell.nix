{ pkgs, buildServer }:
{
  description = "Run shell commands";
  utilities = [
    "bash" "rg" "fd" "git" "curl" "jq" "sqlite3" "tar" "gzip" "grep" "sed" "awk" "find"
    "diff" "patch" "file" "bc" "ed" "iconv" "ps" "which" "xz" "bzip2" "zip" "unzip" "zstd"
    "hexdump" "xxd" "tree" "m4"
  ];
  network = "none";
  workspace = "rw";
  memory = "1g";
  pids = 512;
  tmpfs = "256m";

  package = buildServer "shell";
  portable = [ (pkgs.lib.getExe' pkgs.bash "bash") ];
  packages = [
    pkgs.bash
    pkgs.bc
    pkgs.bzip2
    pkgs.coreutils
    pkgs.curl
    pkgs.diffutils
    pkgs.ed
    pkgs.fd
    pkgs.file
    pkgs.findutils
    pkgs.gawk
    pkgs.getconf
    pkgs.gitMinimal
    pkgs.gnugrep
    pkgs.gnum4
    pkgs.gnupatch
    pkgs.gnused
    pkgs.gnutar
    pkgs.gzip
    pkgs.hostname
    pkgs.iconv
    pkgs.jq
    pkgs.ncurses
    pkgs.procps
    pkgs.ripgrep
    pkgs.sqlite
    pkgs.time
    pkgs.tree
    pkgs.unzip
    pkgs.util-linuxMinimal
    pkgs.which
    pkgs.xxd
    pkgs.xz
    pkgs.zip
    pkgs.zstd
  ];
  caCertificates = true;
  env.PAGER = "cat"; # git's default pager is not here
}
