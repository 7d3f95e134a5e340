# The fields of this resource are those that Cluster Autoscaler and Karpenter read.
# Apply it only if the cluster has no such definition: kubectl create -f capacitybuffers.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitybuffers.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names:
    kind: CapacityBuffer
    listKind: CapacityBufferList
    plural: capacitybuffers
    singular: capacitybuffer
    shortNames: [cb]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Replicas, type: integer, jsonPath: .status.replicas}
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Provisioning")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Room that is kept free for pods that do not exist yet.
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                provisioningStrategy: {type: string, default: buffer.x-k8s.io/active-capacity}
                podTemplateRef:
                  type: object
                  description: A PodTemplate of this namespace, for whose pods the room is.
                  required: [name]
                  properties:
                    name: {type: string, minLength: 1}
                scalableRef:
                  type: object
                  description: A workload of this namespace, in place of podTemplateRef.
                  required: [kind, name]
                  properties:
                    apiGroup: {type: string}
                    kind: {type: string, minLength: 1}
                    name: {type: string, minLength: 1}
                replicas:
                  {type: integer, format: int32, minimum: 0, description: How many pods to keep room for.}
                percentage:
                  type: integer
                  format: int32
                  minimum: 0
                  description: The same as a share of the workload's replicas. The larger of the two counts.
                limits:
                  type: object
                  description: The most that those pods may request together.
                  additionalProperties: {x-kubernetes-int-or-string: true}
            status:
              type: object
              properties:
                provisioningStrategy: {type: string}
                replicas: {type: integer, format: int32}
                podTemplateGeneration: {type: integer, format: int64}
                podTemplateRef:
                  type: object
                  properties:
                    name: {type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
