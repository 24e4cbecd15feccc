{ pkgs, buildServer }:
{
  description = "Fetch web pages as Markdown";
  utilities = [ "curl" ];
  network = "public";
  workspace = "none";

  package = buildServer "fetch";
  portable = [ ];
  packages = [ pkgs.curl ];
  caCertificates = true;
}
