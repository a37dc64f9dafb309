apiVersion: apps/v1
kind: List
items:
  - kind: Deployment
    metadata: {name: web, uid: u}
    spec:
      replicas: 2
      selector: &web {matchLabels: {app: web}}
      template: &webTemplate
        metadata: {creationTimestamp: null, labels: {app: web}}
        spec: {containers: [{name: web, resources: {requests: {cpu: 500m}}}]}
    status:
      {availableReplicas: 2, observedGeneration: 3, readyReplicas: 2, replicas: 3, updatedReplicas: 2, unavailableReplicas: 1,
       terminatingReplicas: 1, collisionCount: 0,
       conditions: [{type: Available, status: "True", reason: r, message: m, lastUpdateTime: t, lastTransitionTime: t, lastProbeTime: t}]}
  - kind: ReplicaSet
    metadata: {name: web-h0, uid: u, ownerReferences: &ofWeb [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]}
    spec: {replicas: 0, selector: *web, template: *webTemplate}
  - {kind: ReplicaSet, metadata: {name: web-h1, uid: u, ownerReferences: *ofWeb}, spec: {replicas: 1, selector: *web, template: *webTemplate}}
  - {kind: ReplicaSet, metadata: {name: web-h2, uid: u, ownerReferences: *ofWeb}, spec: {replicas: 2, selector: *web, template: *webTemplate}}

  # Its ReplicaSets are left out.
  - kind: Deployment
    metadata: {name: api, uid: u}
    spec:
      replicas: 3
      selector: {matchLabels: {app: api}}
      template: {metadata: {labels: {app: api}}, spec: {nodeSelector: {gpu: "yes"}, containers: [{resources: {requests: {cpu: 5}}}]}}
  - kind: StatefulSet
    metadata: {name: db, uid: u}
    spec: {replicas: 2, serviceName: db, selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {}}}
    status: {currentReplicas: 2, currentRevision: a, updateRevision: a}
  - kind: DaemonSet
    metadata: {name: agent, uid: u}
    spec:
      selector: {matchLabels: {app: agent}}
      template:
        metadata: {labels: {app: agent}}
        spec:
          nodeSelector: {os: linux}
          affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: gpu, operator: DoesNotExist}]}]}}}
          containers: [{resources: {requests: {cpu: 100m}}}]
    status: {currentNumberScheduled: 2, desiredNumberScheduled: 3, numberAvailable: 2, numberMisscheduled: 0, numberReady: 2}
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: build, uid: u}
    spec: {parallelism: 2, completions: 2, backoffLimit: 6, completionMode: NonIndexed, template: {spec: {}}}
    status: {active: 1, succeeded: 1, failed: 0, ready: 1, terminating: 0, startTime: t, completionTime: t, uncountedTerminatedPods: {}}
