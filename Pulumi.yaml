name: kubeup
description: Kubernetes clusters on GCE, Talos or ACK
runtime:
  name: python
  options:
    virtualenv: venv
stackConfigDir: stacks
