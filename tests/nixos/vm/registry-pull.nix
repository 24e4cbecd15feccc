# A host with Docker and no Nix, whose launcher pulls its images from a registry.
{
  helpers,
  lib,
  project,
  ...
}:
let
  # As `go install` builds it: it knows of no flake and no hash tags.
  launcher = project.launcher.overrideAttrs { ldflags = [ ]; };

  push = name: image: ''
    registry.succeed("${image} >/tmp/image.tar && skopeo --insecure-policy copy --dest-tls-verify=false docker-archive:/tmp/image.tar docker://localhost:5000/mcp-box-${name}:${launcher.version}")
  '';
in
{
  nodes = {
    registry =
      { pkgs, ... }:
      {
        environment.systemPackages = [ pkgs.skopeo ];
        services.dockerRegistry = {
          enable = true;
          listenAddress = "0.0.0.0";
          openFirewall = true;
        };
      };

    machine = {
      environment.systemPackages = [ launcher ];
      nix.enable = false;
      virtualisation.docker = {
        enable = true;
        daemon.settings.insecure-registries = [ "registry:5000" ];
      };
    };
  };

  testScript = helpers + ''

    start_all()
    registry.wait_for_open_port(5000)
    ${lib.concatStrings (lib.mapAttrsToList push project.images)}
    machine.wait_for_unit("docker.service")
    machine.fail("command -v nix")
    assert machine.succeed("docker images --quiet") == ""
    for name in ${builtins.toJSON (lib.attrNames project.images)}:
        machine.succeed(f"MCP_BOX_REGISTRY=registry:5000 mcp-box build {name}")

    machine.succeed(suite(DOCKER_HOST="unix:///run/docker.sock", MCP_BOX_REGISTRY="registry:5000"))
  '';
}
