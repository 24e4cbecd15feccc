{ pkgs, buildServer }:
{
  description = "Read, search and edit the files of a workspace";
  utilities = [ "rg" "fd" "git" "bash" ];
  network = "none";
  workspace = "rw";
  toolAliases = [ "read_file=read_text_file" ];

  package = buildServer "filesystem";
  portable = [ (pkgs.lib.getExe' pkgs.ripgrep "rg") ];
  packages = [
    pkgs.bash
    pkgs.coreutils
    pkgs.fd
    pkgs.gitMinimal
    pkgs.ripgrep
  ];
  env.PAGER = "cat"; # git's default pager is not here
}
