# The servers on offer. A pod has no folder of the host's, so there is no workspace, project or mount.
version: 1
servers:
  shell: {}
  fetch: {}
