# Serves LoadBalancer Services, and removes the Nodes of VMs that are gone.
apiVersion: v1
kind: ServiceAccount
metadata: {name: cloud-controller-manager, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "kubeup:cloud-controller-manager"}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, update, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, patch, update]}
  - {apiGroups: [""], resources: [services/status], verbs: [patch, update]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
  # To tell who may read its metrics.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kubeup:cloud-controller-manager"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kubeup:cloud-controller-manager"}
subjects: [{kind: ServiceAccount, name: cloud-controller-manager, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "kubeup:cloud-controller-manager", namespace: kube-system}
rules:
  # It may not create one, so it cannot make up a cluster ID before it has seen ours.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cloud-controller-manager]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "kubeup:cloud-controller-manager", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "kubeup:cloud-controller-manager"}
subjects: [{kind: ServiceAccount, name: cloud-controller-manager, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ingress-uid, namespace: kube-system}
data: {uid: $clusterId, provider-uid: $clusterId}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cloud-controller-manager, namespace: kube-system}
data:
  gce.conf: |
    [global]
    project-id = $project
    network-name = $network
    subnetwork-name = $subnet
    node-tags = $nodeTag
    node-instance-prefix = $cluster-
    multizone = true
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cloud-controller-manager, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cloud-controller-manager}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cloud-controller-manager}
      annotations: {kubeup.io/settings: $settings} # it reads gce.conf only when it starts
    spec:
      serviceAccountName: cloud-controller-manager
      priorityClassName: system-cluster-critical
      # Only a master's own network reaches credentials that have roles.
      hostNetwork: true
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{operator: Exists}]
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: config, configMap: {name: cloud-controller-manager}}]
      containers:
        - name: cloud-controller-manager
          command: [/cloud-controller-manager]
          args:
            - --cloud-provider=gce
            - --cloud-config=/etc/cloud/gce.conf
            - --cluster-name=$cluster
            # Nodes label themselves, and alias ranges need no allocation and no routes.
            - --controllers=service-lb-controller,cloud-node-lifecycle-controller
            - --configure-cloud-routes=false
            - --bind-address=127.0.0.1
          volumeMounts: [{name: config, mountPath: /etc/cloud, readOnly: true}]
          resources: {requests: {cpu: 50m, memory: 64Mi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          livenessProbe:
            httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10258, path: /healthz}
            initialDelaySeconds: 30
            timeoutSeconds: 10
