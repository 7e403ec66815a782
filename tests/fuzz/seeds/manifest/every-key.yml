name: notes
version: 1.2.3
description: "Keeps notes"
schema_version: 1
runtime: python
capabilities:
  - filesystem:write:/workspace/*
  - filesystem:read:/context
  - network:connect:8090
  - network:bind:8_0
  - network:host:*.example.com:8443
  - network:localhost:*
  - network:private:10.0.0.0/8
  - browser:navigate:[2001:db8::1]
  - github:read:repos
  - terminal:attach:*
  - app:invoke:other
exports:
  - name: evaluate_action
    input: {a: string, b: number}
    output: {c: boolean}
on_install: [make]
on_agent_ready: []
expose: {browser: false, terminal: true, preview: false}
governs: true
governance: {exempt: false}
resources: {cpu: 0.5, memory_mb: 0x100, gpu: 1, pids: 0o100}
secrets: [API_KEY]
