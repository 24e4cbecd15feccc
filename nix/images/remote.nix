{ buildServer }:
{
  description = "The bridge to a url: server; not a server by itself";
  utilities = [ ];
  network = "none";
  workspace = "none";

  # It needs no certificates: the gate makes the TLS.
  bare = true;
  package = buildServer "remote";
}
