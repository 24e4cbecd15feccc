{ pkgs, ... }:
{
  programs.mcp-box = {
    enable = true;
    servers = {
      shell = { };
      "Every.option" = {
        server = "npm:@example/server@1.2.3";
        args = [
          "it's"
          "$HOME é"
        ];
        exec = true;
        workspace = "~/my notes:ro";
        mounts = [ "/srv/docs:/docs:rw" ];
        project = "ro";
        hide = [ "**/.env" ];
        unsafeMount = true;
        allowGitWrite = true;
        state = true;
        network = "public";
        allowHosts = [ "api.example.com:8443" ];
        caFile = "/etc/company.pem";
        env = {
          MODE = "debug";
          TZ = null;
        };
        secrets = {
          A = "env:B";
          C = "file:/run/secrets/c";
          D = "cmd:pass show d";
        };
        secretsFor = [ "A=api.example.com:8443,header=X-Key" ];
        envFiles = [ "~/app.env" ];
        profile = "dev";
        allowTools = [ "read_*" ];
        denyTools = [ "read_secret" ];
        memory = "1g";
        cpus = 0.5;
        pids = 64;
        user = "1000:100";
        runtime = "runsc";
        installScripts = true;
        base = "node";
        "with" = [ "extra@1" ];
        program = "other";
        lazy = true;
        undo = true;
        idle = "1m30s";
      };
      known = {
        catalog = "postgres";
        allowHosts = [ "localhost:5432" ];
      };
      far = {
        server = "url:https://mcp.example.com/mcp";
        headers = [ "Authorization: Bearer \${TOKEN}" ];
        secrets.TOKEN = "file:/run/secrets/token";
      };
      py.server = "pypi:demo[extra]>=1";
      local.server = "script:~/tools/server.sh";
      "My_jq-" = {
        package = pkgs.jq;
        program = "jq";
        args = [
          "-n"
          "6 * 7"
        ];
      };
    };
  };
}
