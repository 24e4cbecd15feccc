# What programs and modules that were built for an ordinary Linux expect, and
# Nix keeps elsewhere: a loader at its usual path, and the common libraries.
{ pkgs }:
let
  inherit (pkgs.stdenv) cc hostPlatform;
  usualLoader =
    if hostPlatform.system == "aarch64-linux" then
      "/lib/ld-linux-aarch64.so.1"
    else
      "/lib64/ld-linux-x86-64.so.2";
in
{
  links.${usualLoader} = cc.bintools.dynamicLinker;

  # A module is loaded by Node or Python itself, so only this variable can lead it to these.
  libraryPath = pkgs.lib.makeLibraryPath [
    cc.cc.lib
    pkgs.openssl
    pkgs.zlib
  ];
}
