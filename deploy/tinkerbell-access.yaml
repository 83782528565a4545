# All that Nodeyard needs in a Tinkerbell stack: kubectl --namespace NAMESPACE apply --filename THIS_FILE
apiVersion: v1
kind: ServiceAccount
metadata: {name: nodeyard}
---
apiVersion: v1
kind: Secret
metadata:
  name: nodeyard-token
  annotations: {kubernetes.io/service-account.name: nodeyard}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nodeyard}
rules:
  - apiGroups: [tinkerbell.org]
    resources: [hardware, templates, workflows]
    verbs: [get, list, create, update, delete]
  - apiGroups: [bmc.tinkerbell.org]
    resources: [machines, jobs]
    verbs: [get, list, create, update, delete]
  - apiGroups: [bmc.tinkerbell.org]
    resources: [tasks]
    verbs: [list]
  # Only for the BMCs of hardware that is entered in Nodeyard.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nodeyard}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeyard}
subjects: [{kind: ServiceAccount, name: nodeyard}]
