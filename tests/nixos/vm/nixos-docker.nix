# The NixOS module, on the Docker that it enables.
{ helpers, project, ... }:
{
  nodes.machine = {
    imports = [
      ../../../nix/modules/nixos.nix
      ../servers.nix
    ];
    users.users = {
      alice.extraGroups = [ "docker" ];
      bob.isNormalUser = true;
    };
  };

  testScript = helpers + ''

    wait_for_preload(machine, "systemctl")
    check_servers(machine)

    with subtest("the module gives no one the engine"):
        output = machine.fail("su --login bob --command 'mcp-box-my-shell -- true' 2>&1")
        assert "permission" in output.lower(), output

    # The suite also needs the image of npm servers, which cannot be declared offline.
    machine.succeed("${project.images.node} | docker load")
    machine.succeed(suite(DOCKER_HOST="unix:///run/docker.sock"))
  '';
}
