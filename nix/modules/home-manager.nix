{
  config,
  lib,
  options,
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
    home.packages = [ cfg.package ] ++ lib.attrValues generated.commands;
    xdg.configFile = generated.files;

    # Home Manager has had programs.mcp since 25.11.
    programs = lib.optionalAttrs (options.programs ? mcp) {
      mcp = lib.mkIf (cfg.servers != { }) {
        enable = lib.mkDefault true;
        servers = lib.mapAttrs (_: command: { command = lib.getExe command; }) generated.commands;
      };
    };

    assertions = lib.optional cfg.serve.enable {
      assertion = pkgs.stdenv.hostPlatform.isLinux;
      message = "programs.mcp-box.serve is a systemd unit, so it works only on Linux; run `mcp-box serve` yourself.";
    };

    systemd.user.services.mcp-box-serve = lib.mkIf cfg.serve.enable {
      Unit = {
        Description = "mcp-box's servers, over HTTP";
        After = [ "docker.service" ]; # rootless Docker
      };
      Service = generated.service;
      Install.WantedBy = [ "default.target" ];
    };

    systemd.user.services.mcp-box-preload =
      lib.mkIf (cfg.preload && cfg.servers != { } && pkgs.stdenv.hostPlatform.isLinux)
        {
          Unit = {
            Description = "Load the images of mcp-box's servers";
            After = [ "docker.service" ]; # rootless Docker
            StartLimitIntervalSec = 3600;
            StartLimitBurst = 5;
          };
          Service = {
            Type = "exec"; # a slow pull holds up neither the login nor a switch
            RemainAfterExit = true;
            ExecStart = "${generated.preload { forUser = true; }}";
            Restart = "on-failure";
            RestartSec = 30;
          };
          Install.WantedBy = [ "default.target" ];
        };
  };
}
