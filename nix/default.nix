# Everything the project builds, for one package set. Works without flakes.
{ pkgs }:
let
  inherit (pkgs) lib;
  inherit (pkgs.stdenv.hostPlatform) isLinux;
  go = import ./go.nix { inherit pkgs; };
  mkImage = import ./images/builder { inherit pkgs; };

  imageFiles = lib.filterAttrs (file: type: type == "regular" && lib.hasSuffix ".nix" file) (
    builtins.readDir ./images
  );

  bundledImage =
    file: _:
    let
      name = lib.removeSuffix ".nix" file;
      definition = import (./images + "/${file}");
      arguments = builtins.intersectAttrs (builtins.functionArgs definition) {
        inherit pkgs;
        inherit (go) buildProgram buildServer;
      };
    in
    lib.nameValuePair name (
      mkImage (
        {
          inherit name;
          inherit (go) version;
          source = "https://github.com/lowcache/mcp-box";
          licenses = "MIT";
        }
        // definition arguments
      )
    );

  # dockerTools would put another system's programs in an image marked "linux",
  # so elsewhere there are no images and the launcher pulls published ones.
  images = lib.optionalAttrs isLinux (lib.mapAttrs' bundledImage imageFiles);

  plainLauncher = go.buildProgram { main = "launcher/cmd/mcp-box"; };

  streamServerImage = definition: mkImage ({ caCertificates = true; } // definition);
in
{
  inherit images streamServerImage;
  launcher = import ./launcher.nix { inherit lib go images; };

  # For deploy/. It is no sandbox's image, so it has no policy; nor Nix, so it pulls the published images.
  launcherImage = streamServerImage {
    name = "launcher";
    inherit (go) version;
    description = "mcp-box itself, for serving from a cluster";
    source = "https://github.com/lowcache/mcp-box";
    licenses = "MIT";
    package = plainLauncher;
    packages = [ plainLauncher ]; # for kubectl exec
    policyLabels = false;
  };

  # An image's name has fewer characters to choose from than a server's or a package's.
  imageName =
    text:
    builtins.concatStringsSep "-" (
      builtins.concatLists (builtins.filter builtins.isList (builtins.split "([a-z0-9]+)" (lib.toLower text)))
    );

  # The tarball that `mcp-box run archive:FILE` takes. See docs/images.md.
  mkServerImage =
    definition:
    let
      stream = streamServerImage definition;
    in
    if isLinux then
      pkgs.runCommand "${stream.imageName}.tar" { } "${stream} > $out"
    else
      throw "mcp-box: an image holds Linux programs; give mkServerImage a Linux package set";
}
