# Turns a new Debian tree into a machine's disk. Needs: user key interpreter.
useradd --create-home --shell=/bin/bash --password='*' "$user"
echo "$user ALL=(ALL) NOPASSWD: ALL" >"/etc/sudoers.d/$user"
install -d -o "$user" "/home/$user/.ssh"
printf %s "$key" >"/home/$user/.ssh/authorized_keys"
ln -s ../bin/python3 "$interpreter"
printf '/dev/vda / ext4 defaults 0 1\n/dev/vdb none swap sw 0 0\n' >/etc/fstab
systemctl enable systemd-networkd systemd-network-generator
systemctl disable firewalld
systemctl mask apt-daily.timer apt-daily-upgrade.timer systemd-networkd-wait-online systemd-firstboot
rm -rf /etc/hostname /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/99mmdebstrap /.autorelabel
: >/etc/machine-id
echo 'nameserver 127.0.0.1' >/etc/resolv.conf
echo '127.0.0.1 localhost' >/etc/hosts
setfiles -F -m /etc/selinux/default/contexts/files/file_contexts /
