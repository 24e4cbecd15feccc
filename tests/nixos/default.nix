# The flake's checks. Each file in ./vm boots machines, checks its own wiring,
# and then runs the end-to-end suite on them.
{ pkgs }:
let
  inherit (pkgs) lib;

  test =
    file: _:
    lib.nameValuePair (lib.removeSuffix ".nix" file) (
      pkgs.testers.runNixOSTest {
        imports = [ (./vm + "/${file}") ];
        name = "mcp-box-${lib.removeSuffix ".nix" file}";
        _module.args = {
          project = import ../../nix { inherit pkgs; };
          helpers = builtins.readFile ./helpers.py;
        };
        defaults = {
          environment.systemPackages = [
            (import ./suite.nix { inherit pkgs; })
            pkgs.gitMinimal
          ];
          users.users.alice = {
            isNormalUser = true;
            uid = 1000;
          };
          virtualisation = {
            cores = 2;
            memorySize = 3072;
            diskSize = 16384; # one machine holds every image
          };
        };
      }
    );
in
lib.mapAttrs' test (builtins.readDir ./vm)
