# The Home Manager module, on rootless Docker.
{ helpers, project, ... }:
let
  # Pinned here and not in flake.nix, so that users of the flake never fetch it.
  home-manager = builtins.fetchTarball {
    url = "https://github.com/nix-community/home-manager/archive/2b13c9cb3aa20653e6f8ee0b7f8331a53ea9b0a9.tar.gz";
    sha256 = "sha256-+CPrP74GDJ63f7bgEFC9Av4hbxc7K9WUNv1ZVRifRe8=";
  };
in
{
  nodes.machine = {
    imports = [ "${home-manager}/nixos" ];
    virtualisation.docker.rootless.enable = true;
    home-manager = {
      useGlobalPkgs = true;
      useUserPackages = true;
      users.alice = {
        imports = [
          ../../../nix/modules/home-manager.nix
          ../servers.nix
        ];
        home.stateVersion = "26.05";
      };
    };
  };

  testScript = helpers + ''

    machine.wait_for_unit("home-manager-alice.service")
    machine.succeed("loginctl enable-linger alice")
    wait_for_preload(machine, "systemctl --user --machine alice@")
    check_servers(machine)

    with subtest("Home Manager's clients get the servers"):
        machine.succeed("grep /bin/mcp-box-my-shell /home/alice/.config/mcp/mcp.json")

    # The suite also needs the image of npm servers, which cannot be declared offline.
    machine.succeed("${project.images.node} | docker --host unix:///run/user/1000/docker.sock load")
    machine.succeed(
        as_alice(suite(DOCKER_HOST="unix:///run/user/1000/docker.sock", MCP_BOX_TEST_ENGINE="rootless"))
    )
  '';
}
