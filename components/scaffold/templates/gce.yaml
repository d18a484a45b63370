# yaml-language-server: $schema=../kubeup.schema.json
# A kubeadm cluster on Compute Engine. Edit the values marked EDIT, then:
#   kubeup check --online stacks/Pulumi.$stack.yaml
config:
  gcp:project: example-project  # EDIT
  kubeup:topology: gce
  kubeup:kubernetes: 1.36.6  # to upgrade, raise it by at most one minor version
  kubeup:zones: [us-central1-a]  # EDIT: zones of one region; three, for three masters
  kubeup:apiAccess: [203.0.113.0/24]  # EDIT: who may reach the API, this machine included
  kubeup:masters:
    count: 1  # 3 survives the loss of one; it can grow later, but not shrink
  kubeup:pools:
    default:
      size: 2  # or, in its place, autoscale: {min: 1, max: 10}
      machineType: e2-standard-2
      # spot: true
      # labels: {tier: web}
      # taints: ["batch=true:NoSchedule"]
