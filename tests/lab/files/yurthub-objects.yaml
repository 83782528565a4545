# What YurtHub reads with the kubelet's identity, beyond what any node may.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yurt-hub
rules:
  - {apiGroups: [apps.openyurt.io], resources: [nodepools], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yurt-hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: yurt-hub}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: yurt-hub-cfg
  namespace: kube-system
  labels:
    openyurt.io/configmap-name: yurt-hub-cfg
data:
  cache_agents: ""
