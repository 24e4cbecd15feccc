# The servers on offer. A pod has no folder of the host's, so there is no workspace, project or mount.
# Bake a package or a script into an image first, with mcp-box build NAME --push REF.
version: 1
servers:
  shell: {}
  fetch: {}
