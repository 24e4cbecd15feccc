# Evaluates the VM tests as far as is possible without NixOS: each one's script,
# and the names of its nodes.
{ pkgs, lib }:
let
  inherit (lib) mkOption types;

  options = {
    name = mkOption { type = types.str; };
    nodes = mkOption { type = types.lazyAttrsOf types.raw; };
    defaults = mkOption { type = types.raw; };
    testScript = mkOption { type = types.str; };
  };

  testers.runNixOSTest =
    test:
    let
      inherit (lib.evalModules { modules = [ test { inherit options; } ]; }) config;
    in
    {
      script = config.testScript;
      nodes = lib.attrNames config.nodes;
    };

  buildGoModule =
    arguments:
    {
      overrideAttrs = changes: buildGoModule (arguments // changes);
    }
    // pkgs.buildGoModule arguments;
in
import ../../nixos { pkgs = pkgs // { inherit testers buildGoModule; }; }
