{
  config,
  lib,
  pkgs,
  ...
}:
let
  cfg = config.programs.mcp-box;
  generated = import ./generate.nix { inherit cfg lib pkgs; };

  inherit (config.virtualisation) docker podman;

  # The ID of the user whose own engine `host` names, or null.
  hostOwner = lib.mapNullable lib.last (builtins.match "(unix://)?/run/user/([0-9]+)/.*" (toString cfg.host));

  # Images are loaded by root into an engine that all share, or by each user into their own.
  hasSharedEngine =
    if cfg.host != null then
      hostOwner == null
    else
      docker.enable || podman.enable && podman.dockerSocket.enable;
  hasUserEngines = !hasSharedEngine && (cfg.host != null || docker.rootless.enable || podman.enable);

  preloadIf =
    condition: unit:
    lib.mkIf (cfg.preload && cfg.servers != { } && condition) (
      lib.recursiveUpdate {
        description = "Load the images of mcp-box's servers";
        startLimitIntervalSec = 3600;
        startLimitBurst = 5;
        serviceConfig = {
          Type = "exec"; # a slow pull holds up no boot, login or switch
          RemainAfterExit = true;
          ExecStart = generated.preload { forUser = false; };
          Restart = "on-failure";
          RestartSec = 30;
        };
      } unit
    );
in
{
  imports = [ ./options.nix ];

  options.programs.mcp-box.serve.user = lib.mkOption {
    type = lib.types.nonEmptyStr;
    example = "mcp-box";
    description = "The user that the service runs as, who must be able to use the engine and to read the tokens.";
  };

  config = lib.mkIf cfg.enable {
    environment = {
      systemPackages = [ cfg.package ] ++ lib.attrValues generated.commands;
      etc = generated.files;
    };

    # Only where there is no other engine. No one is put in the docker or podman
    # group: that is as good as root, so it is the administrator's to give.
    virtualisation.docker.enable = lib.mkIf (!podman.enable && !docker.rootless.enable) (lib.mkDefault true);

    systemd = {
      # It has no private mounts, since the engine must see each folder as the launcher does.
      services.mcp-box-serve = lib.mkIf cfg.serve.enable {
        description = "mcp-box's servers, over HTTP";
        wantedBy = [ "multi-user.target" ];
        wants = [ "network-online.target" ];
        after = [
          "docker.service"
          "network-online.target"
        ];
        serviceConfig = generated.service // {
          User = cfg.serve.user;
        };
      };

      # Podman starts when its socket is used, so neither unit waits for it.
      services.mcp-box-preload = preloadIf hasSharedEngine {
        wantedBy = [ "multi-user.target" ];
        wants = [ "network-online.target" ];
        after = [
          "docker.service"
          "network-online.target"
        ];
        serviceConfig.User = "root"; # sets HOME, where registry credentials are
      };

      user.services.mcp-box-preload = preloadIf hasUserEngines {
        wantedBy = [ "default.target" ];
        after = [ "docker.service" ];
        unitConfig.ConditionUser = if hostOwner != null then hostOwner else "!@system";
      };
    };
  };
}
