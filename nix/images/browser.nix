{ pkgs }:
let
  inherit (pkgs.lib) getExe';
  node = import ./node.nix { inherit pkgs; };

  # Chromium as a sandbox needs it, with its settings. See docs/browsers.md.
  browser =
    pkgs.runCommandCC "sandboxed-chromium"
      {
        files = ./browser;
        chromium = getExe' pkgs.chromium "chromium";
        flock = getExe' pkgs.util-linux "flock";
        fonts = [
          pkgs.liberation_ttf
          pkgs.dejavu_fonts
          pkgs.wqy_microhei # Chinese, Japanese and Korean in 5 MB
          pkgs.noto-fonts-color-emoji
        ];
      }
      ''
        mkdir -p "$out"/{bin,lib,share,playwright/any}
        cp "$files"/*.{js,json} "$out/share"
        cc -O2 -Wall -shared -fPIC -o "$out/lib/online.so" "$files/online.c"
        sed "s,@fonts@,$(printf '<dir>%s/share/fonts</dir>' $fonts)," "$files/fonts.conf" > "$out/share/fonts.conf"
        sed "s,@out@,$out,; s,@chromium@,$chromium,; s,@flock@,$flock," "$files/chromium.sh" > "$out/bin/chromium"
        chmod +x "$out/bin/chromium"

        # Each release of Playwright looks for a build of its own, by number, and has no setting for another.
        cd "$out/playwright"
        for folder in chrome-linux{,64,-arm64} chrome-headless-shell-linux{64,-arm64}; do
          mkdir "any/$folder"
          for name in chrome chrome-headless-shell headless_shell; do
            ln -s "$out/bin/chromium" "any/$folder/$name"
          done
        done
        for build in chromium{,_headless_shell}-{1100..1499}; do
          ln -s any "$build"
        done
      '';
  program = "${browser}/bin/chromium";
in
{
  description = "Node.js and Chromium, for servers that drive a browser";
  utilities = node.utilities ++ [ "chromium" ];
  network = "none";
  workspace = "rw";
  memory = "2g";
  pids = 512;
  tmpfs = "512m";

  inherit (node) package program;
  packages = node.packages ++ [ browser ];
  native = true;
  caCertificates = true;

  links = {
    "/opt/google/chrome/chrome" = program; # where both servers look
    "/etc/chromium/policies/managed/quiet.json" = "${browser}/share/policy.json";
    "/etc/chromium/policies/managed/certificates.json" = "/run/chromium-certificates.json";
  };

  env = node.env // {
    CHROME_BIN = program;
    CHROME_PATH = program;
    PUPPETEER_EXECUTABLE_PATH = program;
    PUPPETEER_SKIP_DOWNLOAD = "1";
    PLAYWRIGHT_BROWSERS_PATH = "${browser}/playwright";
    PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD = "1";

    # Its snapshot mode, "explicit", is that of browser_snapshot: in the result, and not in a file.
    PLAYWRIGHT_MCP_CONFIG = "${browser}/share/playwright-mcp.json";
    PLAYWRIGHT_MCP_OUTPUT_DIR = "/tmp/playwright-mcp"; # and not the workspace
    PLAYWRIGHT_MCP_OUTPUT_MAX_SIZE = toString (128 * 1024 * 1024);
    PLAYWRIGHT_MCP_TIMEOUT_ACTION = "15000"; # its own 5 s is too little on a busy machine
    # Its default, but older releases would use PLAYWRIGHT_BROWSERS_PATH, which is read-only.
    PWMCP_PROFILES_DIR_FOR_TEST = "/home/sandbox/.cache/ms-playwright-mcp";

    PLUGIN_DATA = "${browser}/share"; # where chrome-devtools-mcp finds cd4a.config.json
    CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS = "1";
    CHROME_DEVTOOLS_MCP_NO_USAGE_STATISTICS = "1";
  };
}
