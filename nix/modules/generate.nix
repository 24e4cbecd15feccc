# What both modules install, made from `programs.mcp-box`.
{
  cfg,
  lib,
  pkgs,
}:
let
  inherit (import ../. { inherit pkgs; }) imageName mkServerImage;

  launcher = lib.escapeShellArgs (
    [ (lib.getExe cfg.package) ]
    ++ lib.optionals (cfg.host != null) [
      "--host"
      cfg.host
    ]
  );

  # The launcher takes a socket's bare path; docker does not.
  hostURL = lib.optionalString (lib.hasPrefix "/" cfg.host) "unix://" + cfg.host;

  archiveOf =
    name: server:
    mkServerImage {
      inherit (server) package program;
      name = imageName name;
    };

  targetOf =
    name: server:
    if server.package != null then
      "archive:${archiveOf name server}"
    else if server.server != null then
      server.server
    else
      name;

  targets = lib.mapAttrs targetOf cfg.servers;
  matches = pattern: text: builtins.match pattern text != null;

  # What is installed in, or read from, a user's own folders.
  isPerUser = name: matches "(npm|pypi|uvx|script|nix):.*" targets.${name} || cfg.servers.${name}.base != null;

  # The bundled images that a server needs, as far as its name tells.
  imagesOf =
    name: server:
    let
      target = targets.${name};
      runtimes = {
        node = "npm:.*|script:.*\\.[cm]?[jt]sx?";
        python = "(pypi|uvx):.*|script:.*\\.py";
        remote = "url:.*";
        dev = "script:.*\\.(ba)?sh";
      };
      usual = lib.attrNames (lib.filterAttrs (_: pattern: matches pattern target) runtimes);
    in
    [ target ] ++ (if server.base == null || matches ".*:.*" server.base then usual else [ server.base ]);
  wanted = [ "guest" ] ++ lib.concatLists (lib.mapAttrsToList imagesOf cfg.servers);

  toKebabCase = lib.replaceStrings lib.upperChars (map (letter: "-${letter}") lib.lowerChars);
  unset = [
    null
    false
    [ ]
    { }
  ];

  # The options that have had their effect by now, and so are not in the spec.
  usedUp = server: [ "catalog" "package" ] ++ lib.optional (server.package != null) "program";

  specEntry =
    name: server:
    lib.mapAttrs' (key: lib.nameValuePair (toKebabCase key)) (
      lib.filterAttrs (key: value: !lib.elem key (usedUp server) && !lib.elem value unset) server
    )
    // {
      server = targets.${name};
    };

  json = pkgs.writeText "mcp-box.json" (
    builtins.toJSON {
      version = 1;
      servers = lib.mapAttrs specEntry cfg.servers;
    }
  );

  # The launcher looks for the lock beside the spec, so both are copied.
  folder = pkgs.runCommand "mcp-box-spec" { } ''
    mkdir "$out"
    cp ${json} "$out/mcp-box.yaml"
    ${lib.optionalString (cfg.lockFile != null) ''cp ${lib.escapeShellArg "${cfg.lockFile}"} "$out/mcp-box.lock"''}
    ${lib.optionalString (pkgs.stdenv.buildPlatform.canExecute pkgs.stdenv.hostPlatform) ''${lib.getExe cfg.package} check -f "$out/mcp-box.yaml"''}
  '';
  spec = "${folder}/mcp-box.yaml";

  # The bundled images in use. Naming them makes them part of the system, so
  # they are built with it and loading them needs no network.
  images = lib.filterAttrs (name: _: lib.elem name wanted) (cfg.package.images or { });
in
{
  # Paths relative to the configuration folder. With no servers, the default
  # spec is left for the user to write.
  files =
    lib.optionalAttrs (cfg.servers != { }) { "mcp-box/mcp-box.yaml".source = spec; }
    // lib.optionalAttrs (cfg.servers != { } && cfg.lockFile != null) {
      "mcp-box/mcp-box.lock".source = "${folder}/mcp-box.lock";
    };

  commands = lib.mapAttrs (
    name: _:
    pkgs.writeShellScriptBin "mcp-box-${name}" ''
      exec ${launcher} run -f ${spec} ${lib.escapeShellArg name} "$@"
    ''
  ) cfg.servers;

  # What both modules' units for `serve` have in common.
  service =
    let
      inherit (cfg) serve;
      flags = {
        inherit (serve) listen idle;
        token = lib.mapAttrsToList (name: file: "${name}=file:${file}") serve.tokenFiles;
        tls-cert = serve.tlsCert;
        tls-key = serve.tlsKey;
        hostname = serve.hostnames;
        origin = serve.origins;
        project-dir = serve.projectDir;
        session-idle = serve.sessionIdle;
        max-sessions = serve.maxSessions;
        max-sandboxes = serve.maxSandboxes;
      };
      spell = flag: values: map (value: "--${flag}=${toString value}") (lib.remove null (lib.toList values));
      words = lib.concatLists (lib.mapAttrsToList spell flags) ++ lib.optional serve.plainHttp "--plain-http" ++ serve.servers;
    in
    {
      Type = "exec";
      ExecStart = "${pkgs.writeShellScript "mcp-box-serve" ''
        PATH=$PATH:/run/current-system/sw/bin:/nix/var/nix/profiles/default/bin # for nix: servers
        exec ${launcher} serve -f ${spec} ${lib.escapeShellArgs words}
      ''}";
      WorkingDirectory = "~";
      Restart = "on-failure";
      RestartSec = 5;
      RestartPreventExitStatus = 2; # a mistake in its settings
      SuccessExitStatus = 143; # after SIGTERM
    };

  # Installed packages belong to a user, so only a user's unit asks for them.
  preload =
    { forUser }:
    pkgs.writeShellScript "mcp-box-preload" ''
      set -uo pipefail
      PATH=$PATH:/run/current-system/sw/bin:/nix/var/nix/profiles/default/bin # for nix: servers
      docker=${lib.getExe' pkgs.docker-client "docker"}
      ${lib.optionalString (cfg.host != null) "export DOCKER_HOST=${lib.escapeShellArg hostURL}"}

      # The launcher finds Podman and rootless Docker by itself, in this order; docker does not.
      answers() { "$docker" version >/dev/null 2>&1; }
      if [ -z "''${DOCKER_HOST:-}" ] && ! answers; then
        for socket in "''${XDG_RUNTIME_DIR:-/run/user/$UID}"/{docker.sock,podman/podman.sock} /run/podman/podman.sock; do
          if DOCKER_HOST=unix://$socket answers; then
            export DOCKER_HOST=unix://$socket
            break
          fi
        done
      fi

      # One failure does not keep the other servers from loading.
      status=0
      load() { "$docker" image inspect "$1" >/dev/null 2>&1 || "$2" | "$docker" load || status=1; }
      fetch() { ${launcher} build --missing -f ${spec} "$1" || status=1; }

      ${lib.concatLines (
        lib.mapAttrsToList (_: image: "load ${image.imageName}:${image.imageTag} ${image}") images
        ++ lib.mapAttrsToList (name: _: "fetch ${lib.escapeShellArg name}") (
          lib.filterAttrs (name: _: forUser || !isPerUser name) targets
        )
      )}
      exit "$status"
    '';
}
