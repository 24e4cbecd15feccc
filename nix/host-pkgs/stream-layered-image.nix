# dockerTools.streamLayeredImage: a script that writes a docker-archive to stdout.
{ runCommand, system }:
{
  name,
  tag ? null,
  contents ? [ ],
  config ? { },
  extraCommands ? "",
}:
let
  json = builtins.toJSON {
    inherit config;
    os = "linux";
    created = "1970-01-01T00:00:01Z";
    architecture = if system == "aarch64-linux" then "arm64" else "amd64";
  };

  # The image's config, and its top layer: links to the contents.
  top = runCommand "${name}-top" { inherit json contents extraCommands; } ''
    mkdir -p "$out" root
    printf %s "$json" > "$out/config.json"
    for package in $contents; do
      if [ -d "$package/bin" ]; then
        mkdir -p root/bin
        for program in "$package"/bin/*; do # the first package that has a name keeps it
          [ -L "root/bin/''${program##*/}" ] || ln -s "$program" root/bin/
        done
      fi
    done
    echo "$contents" > "$out/contents" # keeps those with no programs in the closure
    (cd root && eval "$extraCommands")
    tar -C root --sort=name --mtime=@1 --owner=0 --group=0 --numeric-owner -cf "$out/layer.tar" .
  '';

  imageTag =
    if tag != null then
      tag
    else
      builtins.substring 0 32 (baseNameOf (builtins.unsafeDiscardStringContext top.outPath));
in
runCommand "stream-${name}"
  {
    exportReferencesGraph = [
      "graph"
      top
    ];
  }
  ''
    closure=$(grep "^$NIX_STORE/" graph | grep -vxF ${top} | sort -u | xargs)
    printf '#!/bin/sh\nexec /bin/bash %s\n' "${./stream.sh} ${name}:${imageTag} ${top} $closure" > "$out"
    chmod +x "$out"
  ''
// {
  inherit imageTag;
  imageName = name;
}
