{ pkgs, buildServer }:
{
  description = "Query and change a SQLite database";
  utilities = [ "sqlite3" "bash" ];
  network = "none";
  workspace = "rw";
  configArgs = [ "--db" "/workspace/db.sqlite" ];

  package = buildServer "sqlite";
  portable = [ ];
  packages = [
    pkgs.bash
    pkgs.coreutils
    pkgs.sqlite
  ];
}
