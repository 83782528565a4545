# Gives a new Debian tree what Debian's cloud images have, and makes GRUB's files in /grub.
# Needs: root_uuid interpreter network (a CNI configuration).
ln -s ../bin/python3 "$interpreter"
mkdir -p /etc/cni/net.d /boot/grub /grub
printf %s "$network" >/etc/cni/net.d/10-lab.conflist
echo "PARTUUID=$root_uuid / ext4 defaults 0 1" >/etc/fstab
systemctl enable systemd-networkd
systemctl mask apt-daily.timer apt-daily-upgrade.timer systemd-firstboot
rm -rf /etc/hostname /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/99mmdebstrap
rm -rf /usr/share/doc/* /usr/share/man/* /usr/share/locale/* /var/cache/apt/*.bin
echo 'apt: {preserve_sources_list: true}' >/etc/cloud/cloud.cfg.d/01_lab.cfg
: >/etc/machine-id
echo 'nameserver 127.0.0.1' >/etc/resolv.conf
echo '127.0.0.1 localhost' >/etc/hosts

cat >/boot/grub/grub.cfg <<EOF
linux /vmlinuz root=PARTUUID=$root_uuid ro console=ttyS0 quiet mitigations=off
initrd /initrd.img
boot
EOF
modules='part_gpt ext2 linux normal boot'
grub-mkimage --format=x86_64-efi --prefix='(,gpt1)/boot/grub' --output=/grub/grubx64.efi $modules
grub-mkimage --format=i386-pc --prefix='(,gpt1)/boot/grub' --output=/grub/core.img biosdisk $modules
cp /usr/lib/grub/i386-pc/boot.img /grub/
