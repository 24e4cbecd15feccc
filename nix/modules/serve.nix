# The options of `mcp-box serve --listen` as a service.
{ lib, ... }:
let
  inherit (lib) mkOption types;

  # A string, since a Nix path would be copied to the store, which everyone can read.
  privatePath = types.addCheck (types.strMatching "~?/.*") (path: !lib.hasPrefix "${builtins.storeDir}/" path) // {
    description = "string holding a path outside the Nix store that starts with / or ~/";
  };
  optional =
    type: example: description:
    mkOption {
      type = types.nullOr type;
      default = null;
      inherit example description;
    };
  list =
    example: description:
    mkOption {
      type = types.listOf types.nonEmptyStr;
      default = [ ];
      inherit example description;
    };
in
{
  options.programs.mcp-box.serve = {
    enable = lib.mkEnableOption "a service that offers the servers over Streamable HTTP";
    listen = mkOption {
      type = types.nonEmptyStr;
      default = "127.0.0.1:8811";
      description = "The address to listen at. Off loopback it needs `tlsCert` and `tlsKey`, or `plainHttp`.";
    };
    servers = list [ "notes" ] "The servers to offer. Empty, it is all of them.";
    tokenFiles = mkOption {
      type = types.attrsOf privatePath;
      default = { };
      example.laptop = "/run/secrets/mcp-box-laptop";
      description = "The file of each bearer token, by its name. Each name has its own sandboxes and state.";
    };
    tlsCert = optional privatePath "/var/lib/acme/example.com/fullchain.pem" "The certificate chain, in PEM.";
    tlsKey = optional privatePath "/var/lib/acme/example.com/key.pem" "Its private key.";
    plainHttp = mkOption {
      type = types.bool;
      default = false;
      description = "Whether to do without TLS off loopback, behind a proxy that has it.";
    };
    hostnames = list [ "mcp.example.com" ] "Names to answer to, besides loopback's and the certificate's.";
    origins = list [ "https://chat.example.com" ] "Origins of web pages to answer, besides loopback's.";
    projectDir = optional types.nonEmptyStr "/srv/project" "The folder for the servers that have a `project`.";
    idle = optional types.nonEmptyStr "5m" "How long a sandbox stays without a request, unless its server says.";
    sessionIdle = optional types.nonEmptyStr "1h" "How long a session stays with no request or open stream.";
    maxSessions = optional types.ints.positive 64 "The limit on sessions for each token.";
    maxSandboxes = optional types.ints.positive 8 "The limit on sandboxes at once for each token.";
  };
}
