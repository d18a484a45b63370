# yaml-language-server: $schema=../kubeup.schema.json
# Your own hosts as nodes of an existing ACK cluster. Edit the values marked EDIT, then:
#   kubeup check --online stacks/Pulumi.$stack.yaml
# Credentials: Alibaba Cloud's usual environment variables, or the console's attach command:
#   pulumi config set --secret attachCommand
# SSH: the agent, or
#   pulumi config set --secret sshPrivateKey < ~/.ssh/id_ed25519
config:
  kubeup:topology: ack
  kubeup:region: cn-hangzhou  # EDIT
  kubeup:clusterId: c0123456789abcdef0123456789abcdef  # EDIT
  kubeup:nodePoolId: np0123456789abcdef0123456789abcdef  # EDIT
  kubeup:defaults:  # any host can override these
    user: root
    disableSwap: true
  kubeup:hosts:  # EDIT: removing a host drains and detaches it
    app1:
      address: 192.0.2.31
      # From `ssh-keyscan -t ed25519 ADDRESS`; compare it with the key on the host's console.
      hostKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f
      # labels: {accelerator: gpu}
      # taints: ["gpu=true:NoSchedule"]
