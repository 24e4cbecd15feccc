{ pkgs }:
{
  description = "Node.js, for npm: servers and JavaScript or TypeScript files";
  utilities = [ "node" "npm" "tsx" "bash" ];
  network = "none";
  workspace = "rw";

  package = pkgs.nodejs;
  program = "node";
  packages = [
    pkgs.bash
    pkgs.coreutils
    pkgs.nodejs
    pkgs.tsx
  ];
  native = true;
  caCertificates = true;
  env = {
    DOTNET_SYSTEM_GLOBALIZATION_INVARIANT = "1"; # or a .NET program from npm stops for want of ICU
    NPM_CONFIG_UPDATE_NOTIFIER = "false"; # its request would be refused, with advice to grant it
  };
}
