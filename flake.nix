{
  description = "MCP servers in locked-down Docker sandboxes, from images built with Nix";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs =
    { self, nixpkgs }:
    let
      inherit (nixpkgs) lib;
      linux = [
        "x86_64-linux"
        "aarch64-linux"
      ];
      all = linux ++ [ "aarch64-darwin" ];
      forSystems = systems: f: lib.genAttrs systems (system: f nixpkgs.legacyPackages.${system});
      project = pkgs: import ./nix { inherit pkgs; };
    in
    {
      packages = forSystems all (
        pkgs:
        let
          inherit (project pkgs) launcher launcherImage images;
        in
        {
          default = launcher;
          mcp-box = launcher;
        }
        // lib.mapAttrs' (name: lib.nameValuePair "${name}-image") images
        // lib.optionalAttrs pkgs.stdenv.hostPlatform.isLinux { launcher-image = launcherImage; }
      );

      apps = lib.genAttrs all (system: {
        default = {
          type = "app";
          program = lib.getExe self.packages.${system}.default;
          meta.description = "Run an MCP server in a sandbox";
        };
      });

      devShells = forSystems all (pkgs: {
        default = import ./nix/dev-shell.nix { inherit pkgs; };
      });

      checks = forSystems linux (pkgs: import ./tests/nixos { inherit pkgs; });

      overlays.default = final: _: { mcp-box = (project final).launcher; };

      lib.mkServerImage =
        { pkgs, ... }@definition: (project pkgs).mkServerImage (removeAttrs definition [ "pkgs" ]);

      nixosModules.default = ./nix/modules/nixos.nix;
      homeManagerModules.default = ./nix/modules/home-manager.nix;
    };
}
