# A ZooKeeper ensemble. No two members share a node.
- kind: Pod
  name: zk-0
  spec: &member
    labels: {app: zk}
    requests: {cpu: 500m, memory: 1Gi}
    conflicts:
      - pods: app=zk
- {kind: Pod, name: zk-1, spec: *member}
- {kind: Pod, name: zk-2, spec: *member}
