# Put your own hosts here, and in agent.py.
name: coding-agent
version: 1.0.0

capabilities:
  - filesystem:write:/workspace
  - network:host:git.example.com
  - network:host:packages.example.com
  - network:host:model.example.com
  - network:localhost:* # for test suites that start a server

sandbox:
  ttl: 30m
  protect: [git, tools, env]
  credentials:
    GIT_TOKEN: [git.example.com]
    MODEL_API_KEY: [model.example.com]
  rules:
    - { effect: deny, request: "* model.example.com/*", message: the key is for completions only }
    - { effect: allow, request: "POST model.example.com/v1/chat/completions" }
