# Persistent Disks and Hyperdisks as volumes.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: pd.csi.storage.gke.io}
spec: {attachRequired: true, podInfoOnMount: false}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: pd-balanced}
parameters: {type: pd-balanced}
provisioner: pd.csi.storage.gke.io
volumeBindingMode: WaitForFirstConsumer # a disk lives in one zone, which must be its pod's
allowVolumeExpansion: true
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: pd-ssd}
parameters: {type: pd-ssd}
provisioner: pd.csi.storage.gke.io
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: hyperdisk-balanced}
parameters: {type: hyperdisk-balanced}
provisioner: pd.csi.storage.gke.io
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: pd-csi-controller, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "kubeup:pd-csi-controller"}
rules:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, update, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch, update]}
  - {apiGroups: [""], resources: [nodes, pods], verbs: &read [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create, patch, update]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes, storageclasses, volumeattributesclasses], verbs: *read}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch, patch, update]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments/status], verbs: [patch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotcontents, volumesnapshots], verbs: *read}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kubeup:pd-csi-controller"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kubeup:pd-csi-controller"}
subjects: [{kind: ServiceAccount, name: pd-csi-controller, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "kubeup:pd-csi-controller", namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "kubeup:pd-csi-controller", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "kubeup:pd-csi-controller"}
subjects: [{kind: ServiceAccount, name: pd-csi-controller, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: pd-csi-controller, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: pd-csi-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pd-csi-controller}
    spec:
      serviceAccountName: pd-csi-controller
      priorityClassName: system-cluster-critical
      # Only a master's own network reaches credentials that have roles.
      hostNetwork: true
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{operator: Exists}]
      securityContext: {seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: socket, emptyDir: {}}]
      containers:
        - name: gcp-compute-persistent-disk-csi-driver
          command: [/gce-pd-csi-driver] # the image's own command only adds LVM settings, for a cache
          args:
            - --endpoint=unix:/csi/csi.sock
            - --run-node-service=false
            - --extra-labels=$volumeLabel=$cluster
          <<: &small
            volumeMounts: [{name: socket, mountPath: /csi}]
            resources: {requests: {cpu: 10m, memory: 32Mi}}
            securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        - name: csi-provisioner
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --timeout=250s
            - --default-fstype=ext4
            - --extra-create-metadata # the claim's name, in the disk's description
            - --controller-publish-readonly
          <<: *small
        - name: csi-attacher
          args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=250s, --default-fstype=ext4]
          <<: *small
        - name: csi-resizer
          args: [--csi-address=/csi/csi.sock, --leader-election, --handle-volume-inuse-error=false]
          <<: *small
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: pd-csi-node, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "kubeup:pd-csi-node"}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kubeup:pd-csi-node"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kubeup:pd-csi-node"}
subjects: [{kind: ServiceAccount, name: pd-csi-node, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: pd-csi-node, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: pd-csi-node}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pd-csi-node}
    spec:
      serviceAccountName: pd-csi-node
      priorityClassName: system-node-critical
      # It needs no role, but asks the metadata server for its VM's name, zone and type.
      hostNetwork: true
      tolerations: [{operator: Exists}]
      volumes:
        - {name: kubelet, hostPath: {path: /var/lib/kubelet, type: Directory}}
        - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}}
        - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/pd.csi.storage.gke.io, type: DirectoryOrCreate}}
        - {name: dev, hostPath: {path: /dev, type: Directory}}
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        # To have udev mend a disk's link when it is missing or wrong.
        - {name: etc-udev, hostPath: {path: /etc/udev, type: Directory}}
        - {name: lib-udev, hostPath: {path: /lib/udev, type: Directory}}
        - {name: run-udev, hostPath: {path: /run/udev, type: Directory}}
      containers:
        - name: gcp-compute-persistent-disk-csi-driver
          command: [/gce-pd-csi-driver]
          args: [--endpoint=unix:/csi/csi.sock, --run-controller-service=false, "--node-name=$$(NODE)"]
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          securityContext: {privileged: true}
          resources: {requests: {cpu: 10m, memory: 32Mi}}
          volumeMounts:
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
            - {name: socket, mountPath: /csi}
            - {name: dev, mountPath: /dev}
            - {name: sys, mountPath: /sys}
            - {name: etc-udev, mountPath: /etc/udev}
            - {name: lib-udev, mountPath: /lib/udev}
            - {name: run-udev, mountPath: /run/udev}
        - name: csi-node-driver-registrar
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/pd.csi.storage.gke.io/csi.sock
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources: {requests: {cpu: 5m, memory: 16Mi}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: registry, mountPath: /registration}
