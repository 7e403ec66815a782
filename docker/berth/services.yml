# The daemons that Berth's entrypoint starts. The Dockerfile beside this file adds them to the
# display stack of ../services.yml.
services:
  # The apps' rules apply to what is mounted when they start, so a sidecar's mount is waited for.
  - name: context-mount
    unless: BERTH_NO_SEMANTIC_FS=1
    command:
      - sh
      - -ec
      - |
        if [ "$BERTH_SEMANTIC_FS_EXTERNAL" = 1 ]; then
            place=${BERTH_CONTEXT_MOUNT:-/context} tries=50
            until grep -qF " $place fuse" /proc/mounts; do
                if [ $((tries -= 1)) = 0 ]; then
                    echo "no sidecar has mounted $place, so the apps start without semantic-fs"
                    break
                fi
                sleep 0.1
            done
        elif [ ! -c /dev/fuse ]; then
            echo "semantic-fs needs docker run --device /dev/fuse --cap-add SYS_ADMIN;" \
                "to go without it, set BERTH_NO_SEMANTIC_FS=1"
            exit 1
        fi
        touch /run/berth/context.ready
    ready: { file: /run/berth/context.ready, timeout: 30s }
    restart: never

  # If you set BERTH_CONTEXT_MOUNT or BERTH_MESH_SOCKET, change the paths below to match.
  - name: semantic-fs
    unless: [BERTH_SEMANTIC_FS_EXTERNAL=1, BERTH_NO_SEMANTIC_FS=1]
    command: [/usr/local/bin/semantic-fs-daemon]
    ready: { mount: /context }
    restart: never # The apps' rules would not apply to a new mount.

  # docker run --cap-add NET_ADMIN --device /dev/net/tun
  - name: mesh
    when: "network:peer:*"
    command: [/usr/local/bin/mesh-daemon]
    env: [BERTH_MESH_TOKEN_PATH]
    ready: { socket: /tmp/berth-mesh.sock }
