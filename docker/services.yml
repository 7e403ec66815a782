# Berth's display stack, for an app with a browser: capability. Copy this file to
# /etc/agent-init/services.yml in an image that has Xvfb, x11vnc, websockify and noVNC.
services:
  # X asks no password of whoever reaches its socket, so only that app gets into the folder.
  # The app owns it because Xvfb opens a folder of its own to everybody.
  - name: display-folders
    when: "browser:*"
    unless: BERTH_TEST_MODE=1
    command:
      - sh
      - -ec
      - |
        sockets=/tmp/.X11-unix vnc=/run/berth/vnc.d
        if [ -d $sockets ] && [ ! -L $sockets ]; then
            chown 0 $sockets
            chmod 700 $sockets
            rm -f $sockets/X99
            rmdir $sockets
        fi
        [ ! -d $vnc ] || chown 0 $vnc
        rm -rf $vnc /tmp/.X99-lock
        mkdir -m 570 $sockets
        mkdir -m 700 $vnc
        chown "$BERTH_APP_UID:9004" $sockets
        chown 9004 $vnc
        touch /run/berth/display.ready
    ready: { file: /run/berth/display.ready }
    restart: never

  # "-nolisten local" leaves out the abstract socket, which has no folder to guard it.
  - name: xvfb
    when: "browser:*"
    unless: BERTH_TEST_MODE=1
    user: 9004
    command: [Xvfb, ":99", -screen, "0", 1280x800x24, -nolisten, tcp, -nolisten, local, -noreset]
    ready: { socket: /tmp/.X11-unix/X99, timeout: 30s }

  # The password goes by way of a file, since any app can read a command line.
  - name: x11vnc
    when: "browser:*"
    unless: BERTH_TEST_MODE=1
    user: 9004
    env: [BERTH_VNC_PASSWORD]
    command:
      - sh
      - -ec
      - |
        umask 077
        file=/run/berth/vnc.d/password
        if [ -n "$BERTH_VNC_PASSWORD" ]; then
            printf '%s\n' "$BERTH_VNC_PASSWORD" >$file
        elif [ ! -s $file ]; then
            head -c 6 /dev/urandom | base64 >$file
            echo "BERTH_VNC_PASSWORD is not set, so a random one is in $file"
        fi
        exec x11vnc -display :99 -rfbport 5900 -forever -shared -quiet -norc -noremote -nocmds \
            -passwdfile $file -flag /run/berth/vnc.d/ready
    ready: { file: /run/berth/vnc.d/ready, timeout: 30s }

  - name: novnc
    when: "browser:*"
    unless: BERTH_TEST_MODE=1
    user: 9005
    command: [websockify, --web=/usr/share/novnc, "6080", "localhost:5900"]
