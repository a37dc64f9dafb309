# The groups in the manual's picture.
- {kind: Group, name: postgres, replicas: 3, sticky: true, spec: {nodes: disk=ssd, requests: {cpu: 6, memory: 32Gi}, conflicts: [{per: [zone]}]}}
- {kind: Group, name: kafka, replicas: 6, spec: {nodes: disk=ssd, requests: {cpu: 4, memory: 16Gi}, conflicts: [{}]}}
- {kind: Group, name: search, replicas: 9, spec: {requests: {cpu: 4, memory: 12Gi}, conflicts: [{}]}}
- {kind: Group, name: api, replicas: 36, spec: {requests: {cpu: 2, memory: 4Gi}}}
- {kind: Group, name: web, replicas: 60, spec: {requests: {cpu: 1500m, memory: 2Gi}}}
- {kind: Group, name: worker, replicas: 24, spec: {requests: {cpu: 3, memory: 6Gi}}}
- {kind: Group, name: cache, replicas: 15, spec: {requests: {cpu: 1, memory: 8Gi}}}
- {kind: Group, name: trainer, replicas: 2, spec: {requests: {cpu: 4, gpu: 1}}}
