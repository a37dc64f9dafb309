{kind: Pod, name: odd, node: spare, adopt: true, spec: {requests: {constructor: 1}}}
