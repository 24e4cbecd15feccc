# Evaluates the modules with the real module system. The options that they set
# are declared here, loosely; programs.mcp is Home Manager's own if that is given.
{
  pkgs,
  libPath ? builtins.getEnv "MCP_BOX_TEST_NIXPKGS_LIB",
  homeManagerPath ? builtins.getEnv "MCP_BOX_TEST_HOME_MANAGER",
}:
let
  nixpkgsLib = import (/. + libPath);
  lib =
    if homeManagerPath == "" then
      nixpkgsLib
    else
      import (/. + homeManagerPath + "/modules/lib/stdlib-extended.nix") nixpkgsLib;
  inherit (lib) types;

  # What the modules need that nix/host-pkgs lacks. nixpkgs has its own.
  write =
    name: file: text:
    pkgs.runCommand name { inherit text; } ''
      mkdir -p "$(dirname "$out${file}")"
      printf %s "$text" > "$out${file}"
      chmod +x "$out${file}"
    ''
    // {
      meta.mainProgram = name;
    };
  missing = {
    writeText = name: write name "";
    writeShellScript = name: text: write name "" "#!/bin/bash\n${text}";
    writeShellScriptBin = name: text: write name "/bin/${name}" "#!/bin/bash\n${text}";
    docker-client = write "docker" "/bin/docker" "#!/bin/sh\nexec docker \"$@\"";
    formats.json = _: {
      type = types.anything;
      generate = name: value: write name "" (builtins.toJSON value);
    };
  };
  allPkgs =
    missing
    // pkgs
    // {
      stdenv = {
        buildPlatform.canExecute = _: true;
      }
      // pkgs.stdenv;
    };

  option = type: default: lib.mkOption { inherit type default; };
  list = option (types.listOf types.anything) [ ];
  packages = option (types.listOf types.package) [ ];
  set = option (types.attrsOf types.anything) { };

  evaluate =
    modules: configuration:
    let
      result = lib.evalModules {
        specialArgs.pkgs = allPkgs;
        modules = modules ++ [
          configuration
          {
            options.assertions = list;
            options.meta = set;
          }
        ];
      };
      failed = lib.filter (each: !each.assertion) result.config.assertions;
    in
    if failed == [ ] then result else throw (lib.concatLines (map (each: each.message) failed));

  # NixOS's switches for engines, with the two conflicts that it asserts.
  engines =
    { config, ... }:
    let
      inherit (config.virtualisation) docker podman;
      off = option types.bool false;
    in
    {
      options.virtualisation = {
        docker = {
          enable = off;
          rootless.enable = off;
        };
        podman = {
          enable = off;
          dockerCompat = off;
          dockerSocket.enable = off;
        };
      };
      config.assertions = lib.mkIf (podman.enable && docker.enable) [
        {
          assertion = !podman.dockerCompat && !podman.dockerSocket.enable;
          message = "Podman cannot stand in for a Docker that is enabled";
        }
      ];
    };

  # A folder of what a configuration installs.
  collect =
    programs: files: preload:
    pkgs.runCommand "installed" { } ''
      mkdir -p "$out/bin" "$out/mcp-box" "$out/mcp"
      ${lib.concatMapStrings (program: "ln -s ${program}/bin/* \"$out/bin\"\n") programs}
      ${lib.concatLines (lib.mapAttrsToList (name: file: "ln -s ${file.source} \"$out/${name}\"") files)}
      ln -s ${preload} "$out/preload"
    '';
in
rec {
  inherit lib;

  nixos = evaluate [
    ../../../nix/modules/nixos.nix
    engines
    {
      options = {
        environment.systemPackages = packages;
        environment.etc = set;
        systemd.services = set;
        systemd.user.services = set;
      };
    }
  ];

  homeManager = evaluate (
    [
      ../../../nix/modules/home-manager.nix
      {
        options = {
          home.packages = packages;
          xdg.configFile = set;
          systemd.user.services = set;
        };
      }
    ]
    ++ lib.optional (homeManagerPath != "") (/. + homeManagerPath + "/modules/programs/mcp.nix")
  );

  installedBy = {
    nixos =
      configuration:
      let
        inherit ((nixos configuration).config) environment systemd;
        unit = systemd.services.mcp-box-preload or systemd.user.services.mcp-box-preload;
      in
      collect environment.systemPackages environment.etc unit.serviceConfig.ExecStart;
    homeManager =
      configuration:
      let
        inherit ((homeManager configuration).config) home xdg systemd;
      in
      collect home.packages xdg.configFile systemd.user.services.mcp-box-preload.Service.ExecStart;
  };
}
