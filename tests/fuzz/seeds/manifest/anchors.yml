%YAML 1.2
---
base: &base {name: !!str 7, version: '1.0.0'}
list: &list [ &one filesystem:write:/tmp/é, *one ]
<<: [*base, {capabilities: *list}]
description: >-
  folded
  text
numbers: [.inf, -.INF, .nan, 1e3, ~, !!float 1, ! 2]
...
