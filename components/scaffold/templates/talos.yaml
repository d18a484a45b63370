# yaml-language-server: $schema=../kubeup.schema.json
# A Talos cluster on your own machines. Boot them from the Talos image, and list them with
#   kubeup discover 192.0.2.0/24
# Edit the values marked EDIT, then:
#   kubeup check --online stacks/Pulumi.$stack.yaml
config:
  kubeup:topology: talos
  kubeup:talos: 1.12.6
  kubeup:configFormat: v1.12  # stays as it is when Talos is upgraded
  kubeup:kubernetes: 1.34.3  # to upgrade, raise it by at most one minor version
  kubeup:vip: 192.0.2.10  # EDIT: a free address on the control planes' network, for the API
  kubeup:defaults:  # EDIT: any node can override these
    disk: /dev/sda  # Talos is installed here, erasing it
    interface: eth0
    gateway: 192.0.2.1
    nameservers: [192.0.2.53]
  kubeup:nodes:  # EDIT: three control planes survive the loss of one. Removing a node wipes it
    cp1:
      role: controlplane
      addresses: [192.0.2.11/24]
      maintenanceAddress: 192.0.2.101  # where it answers before the install, if elsewhere
    worker1:
      role: worker
      addresses: [192.0.2.21/24]
