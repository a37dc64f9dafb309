{kind: Group, name: store, replicas: 1, sticky: true}
