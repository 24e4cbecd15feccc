{
  description = "A stand-in for nixpkgs, made from a Debian host's programs, for building mcp-box offline";

  outputs =
    _:
    let
      lib = import ./lib.nix;
    in
    {
      inherit lib;
      legacyPackages = lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
        system: import ./. { inherit lib system; }
      );
    };
}
