{ buildProgram }:
{
  description = "The first process of every sandbox; not a server";
  utilities = [ ];
  network = "none";
  workspace = "none";

  bare = true;
  package = buildProgram { main = "launcher/cmd/mcp-box-guest"; };
}
