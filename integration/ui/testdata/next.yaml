{kind: Pod, name: next, spec: {requests: {licence: 1}, tolerations: [{key: licensed}], priority: 5}}
