# Just enough of a NodePool for Nodeyard and YurtHub.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.apps.openyurt.io
spec:
  group: apps.openyurt.io
  scope: Cluster
  names: {kind: NodePool, listKind: NodePoolList, plural: nodepools, singular: nodepool, shortNames: [np]}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema: &schema
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                type: {type: string}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
    - {name: v1beta1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
