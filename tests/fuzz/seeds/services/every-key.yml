services:
  - name: display
    command: [Xvfb, ":99"]
    user: 1000
    when: browser:*
    unless: BERTH_TEST_MODE=1
    env: [VNC_PASSWORD]
    ready: {socket: /tmp/x.sock, timeout: 500ms}
    restart: on-failure
  - &second {name: b, command: [b], user: nobody, ready: {file: /tmp/b}, restart: never}
  - {<<: *second, name: c, ready: {mount: /context}}
