# A static server and the programs that it runs, as a folder that works in any
# image. The launcher copies it out, and mounts it at /opt/mcp-box.
{
  pkgs,
  name,
  server,
  programs,
  caCertificates,
}:
let
  patchelf = "${pkgs.patchelf}/bin/patchelf";
  certificates = if caCertificates then "${pkgs.cacert}/etc/ssl/certs/ca-bundle.crt" else "";
in
pkgs.runCommand "${name}-portable" { inherit server programs certificates; } ''
  mkdir -p "$out"/{bin,lib,certs}
  ln -s "$server" "$out/server"
  [ -z "$certificates" ] || ln -s "$certificates" "$out/certs/"

  for program in $programs; do
    loader=$(${patchelf} --print-interpreter "$program")
    install -m 755 "$loader" "$out/lib/loader"
    for library in $("$loader" --list "$program" | sed -n 's,^[^/]* => \(/[^ ]*\) .*,\1,p'); do
      copy=$out/lib/''${library##*/}
      install -m 644 "$library" "$copy"
      # A path of its own would override the program's.
      [ -z "$(${patchelf} --print-rpath "$copy")" ] || ${patchelf} --remove-rpath "$copy"
    done

    # RPATH, unlike RUNPATH, comes before the base's LD_LIBRARY_PATH and also serves the libraries.
    copy=$out/bin/''${program##*/}
    install -m 755 "$program" "$copy"
    ${patchelf} --set-interpreter /opt/mcp-box/lib/loader "$copy"
    ${patchelf} --force-rpath --set-rpath /opt/mcp-box/lib "$copy"
  done
''
