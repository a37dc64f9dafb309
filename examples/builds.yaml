# CI builds: at most two on a node, for its disk, and three in a rack, for its uplink.
- kind: Pod
  name: build-1
  spec: &build
    labels: {job: build}
    requests: {cpu: 2, memory: 4Gi}
    limits:
      - {pods: job=build, max: 2}
      - {pods: job=build, max: 3, per: [rack]}
- {kind: Pod, name: build-2, spec: *build}
- {kind: Pod, name: build-3, spec: *build}
- {kind: Pod, name: build-4, spec: *build}
- {kind: Pod, name: build-5, spec: *build}
- {kind: Pod, name: build-6, spec: *build}
- {kind: Pod, name: build-7, spec: *build}
- {kind: Pod, name: build-8, spec: *build}
- {kind: Pod, name: build-9, spec: *build}
