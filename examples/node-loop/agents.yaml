# One log shipper on every node, however many there are.
kind: Group
name: shipper
each: {}
spec:
  labels: {app: shipper}
