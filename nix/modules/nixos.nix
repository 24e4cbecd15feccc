{
  config,
  lib,
  pkgs,
  ...
}:
let
  cfg = config.programs.mcp-box;
  generated = import ./generate.nix { inherit cfg lib pkgs; };
in
{
  imports = [ ./options.nix ];

  config = lib.mkIf cfg.enable {
    environment = {
      systemPackages = [ cfg.package ] ++ lib.attrValues generated.commands;
      etc = generated.files;
    };

    # No one is put in the docker group: that is as good as root, so it is the
    # administrator's to give.
    virtualisation.docker.enable = lib.mkDefault true;

    systemd.services.mcp-box-preload =
      lib.mkIf
        (cfg.preload && cfg.servers != { } && (config.virtualisation.docker.enable || cfg.host != null))
        {
          description = "Load the images of mcp-box's servers";
          wantedBy = [ "multi-user.target" ];
          wants = [ "network-online.target" ];
          after = [
            "docker.service"
            "network-online.target"
          ];
          startLimitIntervalSec = 3600;
          startLimitBurst = 5;
          serviceConfig = {
            Type = "exec"; # a slow pull holds up neither the boot nor a switch
            RemainAfterExit = true;
            User = "root"; # sets HOME, where registry credentials are
            ExecStart = generated.preload { forUser = false; };
            Restart = "on-failure";
            RestartSec = 30;
          };
        };
  };
}
