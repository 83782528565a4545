# Sends one datagram to HOST/PORT, and prints "closed" if the host answers that nothing listens there.
# Needs: target.
case $(timeout 4 bash -c 'exec 3<>"/dev/udp/$1"; echo >&3; read -r <&3' - "$target" 2>&1) in
    *refused*) echo closed ;;
esac
