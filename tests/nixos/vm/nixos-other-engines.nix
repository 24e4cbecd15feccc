# The NixOS module beside Podman, in each of the ways that it stands in for Docker, and beside rootless Docker.
{ helpers, project, ... }:
let
  beside = virtualisation: {
    imports = [
      ../../../nix/modules/nixos.nix
      ../servers.nix
    ];
    inherit virtualisation;
  };
in
{
  nodes = {
    docker = beside { docker.rootless.enable = true; };

    podman = beside {
      podman = {
        enable = true;
        dockerCompat = true;
      };
    };

    machine = {
      imports = [
        (beside {
          podman = {
            enable = true;
            dockerSocket.enable = true;
          };
        })
      ];
      users.users.alice.extraGroups = [ "podman" ];
    };
  };

  testScript = helpers + ''

    # One machine at a time, to spare the host's memory.
    for node in [docker, podman]:
        node.wait_for_unit("multi-user.target")
        node.succeed("loginctl enable-linger alice")
        wait_for_preload(node, "systemctl --user --machine alice@")
        check_servers(node)
        node.succeed("test ! -e /etc/systemd/system/docker.service")
        node.succeed("test ! -e /etc/systemd/system/mcp-box-preload.service")
        node.shutdown()

    wait_for_preload(machine, "systemctl")
    check_servers(machine)
    machine.succeed("test ! -e /etc/systemd/system/docker.service")

    # The suite also needs the image of npm servers, which cannot be declared offline.
    machine.succeed("${project.images.node} | podman load")
    machine.succeed(suite(DOCKER_HOST="unix:///run/docker.sock", MCP_BOX_TEST_ENGINE="podman"))
  '';
}
