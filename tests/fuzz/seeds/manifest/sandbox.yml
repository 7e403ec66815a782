name: a
version: 0.0.0
capabilities: [network:host:api.example.com, "network:connect:*", "network:peer:*"]
sandbox:
  hide: [/workspace/.env]
  exec: [python3, /usr/bin/git]
  subprocess: false
  ttl: 1.5m
  credentials: {API_KEY: [api.example.com, "*"]}
  rules:
    - {effect: ask, host: "*"}
    - {effect: deny, request: "DELETE api.example.com/a/%2e/*?x", message: "caf\u00e9"}
    - {effect: allow, exec_command: git push*}
    - {effect: deny, publish: admin.*}
    - {effect: deny, subscribe: billing.*}
