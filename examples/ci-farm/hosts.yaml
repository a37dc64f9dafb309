# A build takes one slot: two builds on a host, four on a big one.
- {kind: Node, name: small-1, labels: {pool: ci}, capacity: {slots: 2}}
- {kind: Node, name: small-2, labels: {pool: ci}, capacity: {slots: 2}}
- {kind: Node, name: big-1, labels: {pool: ci}, capacity: {slots: 4}}
