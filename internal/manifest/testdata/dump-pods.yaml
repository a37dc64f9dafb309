# In the shape of `kubectl get nodes,pods -A -o yaml`. Most pods are on n3, where
# schedd would not have put them. dump-owners.yaml has their controllers.
apiVersion: v1
kind: List
x-shared:
  - &linux {os: linux}
  - &room {allocatable: {cpu: "8"}}
  - &admitted [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]
  - &meshed [{name: web, resources: {requests: {cpu: 500m}}}, {name: proxy, resources: {requests: {cpu: 100m}}}]
  - &web1 [{apiVersion: apps/v1, kind: ReplicaSet, name: web-h1, controller: true}]
  - &web2 [{apiVersion: apps/v1, kind: ReplicaSet, name: web-h2, controller: true}]
  - &api1 [{apiVersion: apps/v1, kind: ReplicaSet, name: api-h1, controller: true}]
  - &api2 [{apiVersion: apps/v1, kind: ReplicaSet, name: api-h2, controller: true}]
  - &db [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]
  - &agent [{apiVersion: apps/v1, kind: DaemonSet, name: agent, controller: true}]
  - &old "2026-01-01T00:00:00Z"
  - &new "2026-02-01T00:00:00Z"
items:
  - {kind: Node, metadata: {name: gpu, labels: {os: linux, gpu: "yes"}}, status: *room}
  - {kind: Node, metadata: {name: n1, labels: *linux}, status: {allocatable: {cpu: 50m}}}
  - kind: Node
    metadata: {name: n2, labels: *linux}
    spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]}
    status: *room
  - {kind: Node, metadata: {name: n3, labels: *linux}, status: *room}
  - {kind: Node, metadata: {name: windows}, status: *room}

  # web is rolling out a new image, with one pod more than its replicas.
  - kind: Pod
    metadata: {name: web-h1-a, uid: u, creationTimestamp: *old, labels: {app: web, pod-template-hash: h1}, ownerReferences: *web1}
    spec: {nodeName: n2, containers: *meshed, tolerations: *admitted}
  - kind: Pod
    metadata: {name: web-h1-b, uid: u, deletionTimestamp: *new, labels: {app: web, pod-template-hash: h1}, ownerReferences: *web1}
    spec: {nodeName: n3, containers: *meshed, tolerations: *admitted}
  - kind: Pod
    metadata: {name: web-h2-a, uid: u, creationTimestamp: *new, labels: {app: web, pod-template-hash: h2}, ownerReferences: *web2}
    spec: {nodeName: n3, containers: *meshed, tolerations: *admitted}
  - kind: Pod
    metadata: {name: web-h2-b, uid: u, creationTimestamp: *new, labels: {app: web, pod-template-hash: h2}, ownerReferences: *web2}
    spec: {nodeName: n3, containers: *meshed, tolerations: *admitted}

  # api is rolling out to the gpu node, which has room for one of its pods.
  - kind: Pod
    metadata: {name: api-h1-a, uid: u, creationTimestamp: *old, labels: {app: api, pod-template-hash: h1}, ownerReferences: *api1}
    spec: {nodeName: n3}
  - kind: Pod
    metadata: {name: api-h2-a, uid: u, creationTimestamp: *new, labels: {app: api, pod-template-hash: h2}, ownerReferences: *api2}
    spec: {nodeName: gpu, nodeSelector: {gpu: "yes"}, containers: &large [{resources: {requests: {cpu: 5}}}]}
  - kind: Pod
    metadata: {name: api-h2-b, uid: u, creationTimestamp: *new, labels: {app: api, pod-template-hash: h2}, ownerReferences: *api2}
    spec: {nodeSelector: {gpu: "yes"}, containers: *large}
    status: {phase: Pending, qosClass: Burstable, conditions: [{type: PodScheduled, status: "False"}]}

  - kind: Pod
    metadata: {name: db-0, uid: u, labels: {app: db, role: primary, apps.kubernetes.io/pod-index: "0"}, ownerReferences: *db}
    spec: {nodeName: n3}
  - kind: Pod
    metadata: {name: db-1, uid: u, deletionTimestamp: *new, labels: {app: db, apps.kubernetes.io/pod-index: "1"}, ownerReferences: *db}
    spec: {nodeName: n3}

  # agent avoids the gpu node by an affinity that its pods do not show, waits for
  # room on n1, and has two pods on n3.
  - kind: Pod
    metadata: {name: agent-a, uid: u, labels: {app: agent}, ownerReferences: *agent}
    spec:
      <<: &daemon {nodeSelector: *linux, tolerations: [{operator: Exists}], containers: [{resources: {requests: {cpu: 100m}}}]}
      affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]}}}
  - kind: Pod
    metadata: {name: agent-b, uid: u, labels: {app: agent}, ownerReferences: *agent}
    spec:
      <<: *daemon
      nodeName: n2
      affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n2]}]}]}}}
  - kind: Pod
    metadata: {name: agent-c, uid: u, labels: {app: agent}, ownerReferences: *agent}
    spec: &onThird
      <<: *daemon
      nodeName: n3
      affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n3]}]}]}}}
  - {kind: Pod, metadata: {name: agent-d, uid: u, labels: {app: agent}, ownerReferences: *agent}, spec: *onThird}

  - kind: Pod
    metadata: {name: build-a, uid: u, ownerReferences: &build [{apiVersion: batch/v1, kind: Job, name: build, controller: true}]}
    spec: {nodeName: n3}
  - {kind: Pod, metadata: {name: build-b, uid: u, ownerReferences: *build}, spec: {nodeName: n3}, status: {phase: Succeeded}}
  - kind: Pod
    metadata: {name: etcd-n3, uid: u, ownerReferences: [{apiVersion: v1, kind: Node, name: n3, controller: true}]}
    spec: {nodeName: n3}
  - kind: Pod
    metadata: {name: custom-0, uid: u, ownerReferences: [{apiVersion: example.com/v1, kind: StatefulSet, name: custom, controller: true}]}
    spec: {nodeName: n3}
