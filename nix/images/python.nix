{ pkgs }:
{
  description = "Python and uv, for pypi: servers and Python scripts";
  utilities = [ "python3" "uv" "git" "bash" ];
  network = "none";
  workspace = "rw";

  package = pkgs.python3;
  program = "python3";
  packages = [
    pkgs.bash
    pkgs.coreutils
    pkgs.gitMinimal
    pkgs.gnugrep
    pkgs.gnused
    pkgs.python3
    pkgs.uv
  ];
  native = true;
  caCertificates = true;
  env = {
    PAGER = "cat"; # git's default pager is not here
    UV_PYTHON_DOWNLOADS = "never";
  };
}
