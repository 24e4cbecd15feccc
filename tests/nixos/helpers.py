import shlex


def as_alice(command):
    return "su --login alice --command " + shlex.quote(command)


def wait_for_preload(machine, systemctl):
    """The unit is active while it works, and exited once it has succeeded."""
    machine.wait_until_succeeds(
        f"{systemctl} show --value --property SubState mcp-box-preload | grep -x exited"
    )


def check_servers(machine):
    """Runs the commands that a module made of servers.nix."""
    machine.succeed(as_alice("mcp-box-my-shell -- touch made"))
    assert machine.succeed("stat -c %U /home/alice/work/made").strip() == "alice"
    assert "from a package" in machine.succeed(as_alice("mcp-box-my-package </dev/null 2>&1"))


def suite(**variables):
    """Returns the command that runs the end-to-end suite on the launcher on PATH."""
    extra = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    return (
        f"cd $(mktemp -d) && MCP_BOX_TEST_E2E=1 MCP_BOX_TEST_BIN=$(command -v mcp-box) {extra} "
        "mcp-box-e2e -test.v -test.timeout 30m >&2"
    )
