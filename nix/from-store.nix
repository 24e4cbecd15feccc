# The images behind `nix:` servers and `--base nix:`, as scripts that write them.
#
# The launcher has evaluated and built the user's installables by itself, in pure
# mode. Only their store paths and names come here, where evaluation is impure.
let
  request = builtins.fromJSON (builtins.getEnv "MCP_BOX_REQUEST");
  nixpkgs =
    if request.nixpkgs != "" then
      builtins.getFlake request.nixpkgs
    else
      (builtins.getFlake request.flake).inputs.nixpkgs;
  pkgs = nixpkgs.legacyPackages.${builtins.currentSystem};
  project = import ./. { inherit pkgs; };
  native = import ./images/builder/native.nix { inherit pkgs; };
  shell = import ./images/shell.nix {
    inherit pkgs;
    buildServer = null;
  };

  packageOf = found: {
    inherit (found) name pname version meta;
    type = "derivation";
    outPath = builtins.storePath found.bin;
  };
  packages = map packageOf request.packages;
  package = builtins.head packages;

  server = project.streamServerImage {
    inherit package;
    name = project.imageName package.pname;
    program = if request.program == "" then null else request.program;
  };

  base = project.streamServerImage {
    name = "base";
    package = pkgs.bash;
    program = "bash";
    description = "The shell's utilities with ${toString (map (each: each.name) packages)}";
    version = null;
    packages = packages ++ shell.packages;
    inherit (shell) utilities;
    inherit (native) links;
    # Not LD_LIBRARY_PATH, which would force these on packages of another nixpkgs.
    # The launcher makes it that for a prebuilt program.
    env = shell.env // {
      NIX_LD_LIBRARY_PATH = builtins.concatStringsSep ":" (
        map (found: "${builtins.storePath found.lib}/lib") request.packages ++ [ native.libraryPath ]
      );
    };
    policyLabels = false;
  };
in
if request.base then base else server
