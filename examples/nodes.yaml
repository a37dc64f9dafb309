# Five machines in three racks, in two zones.
kind: Node
name: n1
labels: {zone: a, rack: r1}
capacity: {cpu: 8, memory: 32Gi}
---
kind: Node
name: n2
labels: {zone: a, rack: r1}
capacity: {cpu: 8, memory: 32Gi}
---
kind: Node
name: n3
labels: {zone: b, rack: r2}
capacity: {cpu: 8, memory: 32Gi}
---
kind: Node
name: n4
labels: {zone: b, rack: r2}
capacity: {cpu: 8, memory: 32Gi}
---
kind: Node
name: n5
labels: {zone: b, rack: r3}
capacity: {cpu: 16, memory: 64Gi}
