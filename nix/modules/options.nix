# The options that the NixOS and Home Manager modules share.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (lib) mkOption types;
  cfg = config.programs.mcp-box;

  # Not an assertion: a bad name would break a store path before those are read.
  checkNames =
    servers:
    let
      bad = lib.filter (name: builtins.match "[A-Za-z0-9][A-Za-z0-9_.-]{0,63}" name == null) (
        lib.attrNames servers
      );
    in
    if bad == [ ] then
      servers
    else
      throw "programs.mcp-box.servers: the name \"${lib.head bad}\" must be up to 64 letters, digits, '_', '.' and '-', starting with a letter or digit.";

  assertionsOf = name: server: [
    {
      assertion = server.server == null || server.package == null;
      message = "programs.mcp-box.servers.${name}: set `server` or `package`, not both.";
    }
    {
      assertion = server.package == null || server.base == null && server."with" == [ ];
      message = "programs.mcp-box.servers.${name}: a `package` is a whole image, so it takes no `base` or `with`.";
    }
    {
      assertion = server.package == null || pkgs.stdenv.hostPlatform.isLinux;
      message = "programs.mcp-box.servers.${name}: `package` works only on Linux, as an image holds Linux programs; set `server` instead.";
    }
  ];

  serveAssertions = with cfg.serve; [
    {
      assertion = tokenFiles != { };
      message = "programs.mcp-box.serve needs a token, even on loopback; set `tokenFiles.NAME`.";
    }
    {
      assertion = (tlsCert == null) == (tlsKey == null);
      message = "programs.mcp-box.serve: set both `tlsCert` and `tlsKey`, or neither.";
    }
    {
      assertion = cfg.servers != { } && lib.all (name: cfg.servers ? ${name}) servers;
      message = "programs.mcp-box.serve offers servers that must be declared in `programs.mcp-box.servers`.";
    }
  ];
in
{
  imports = [ ./serve.nix ];

  options.programs.mcp-box = {
    enable = lib.mkEnableOption "mcp-box, which runs MCP servers in sandboxes";

    package = mkOption {
      type = types.package;
      default = (import ../. { inherit pkgs; }).launcher;
      defaultText = lib.literalMD "the launcher, built with your `pkgs`";
      description = "The launcher to install.";
    };

    servers = mkOption {
      type = types.attrsOf (types.submodule ./server.nix);
      default = { };
      apply = checkNames;
      example.notes = {
        server = "sqlite";
        workspace = "~/notes";
      };
      description = "The servers to declare. Each gets a command, `mcp-box-NAME`, for MCP clients to start.";
    };

    lockFile = mkOption {
      type = types.nullOr types.path;
      default = null;
      example = lib.literalExpression "./mcp-box.lock";
      description = "A file from `mcp-box lock`, which pins the servers' images and tools.";
    };

    host = mkOption {
      type = types.nullOr types.nonEmptyStr;
      default = null;
      example = "unix:///run/podman/podman.sock";
      description = "The engine that the servers' commands use. Unset, the launcher looks for one.";
    };

    preload = mkOption {
      type = types.bool;
      default = true;
      description = "Whether a systemd unit loads the servers' images ahead of their first use.";
    };
  };

  config.assertions = lib.mkIf cfg.enable (
    lib.concatLists (lib.mapAttrsToList assertionsOf cfg.servers) ++ lib.optionals cfg.serve.enable serveAssertions
  );
}
