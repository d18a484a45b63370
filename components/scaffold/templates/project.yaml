# Keep this name: with it, `pulumi config set KEY` means kubeup:KEY.
name: kubeup
description: Kubernetes clusters
runtime:
  name: python
  options:
    virtualenv: venv
stackConfigDir: stacks
