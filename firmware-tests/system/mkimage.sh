#!/bin/sh
# Builds a minimal Debian arm64 system in DIR: vmlinuz, initrd, and root.tar
# with systemd and udev. It holds nothing of Limpet.
#
# The packages are unpacked but their scripts are not run, which would need an
# emulator registered with the host's kernel. finish_root does the little that
# a boot depends on.
set -eu

dir=${1:?usage: mkimage.sh DIR}
root=$dir/root

# debian_source prints a field of this machine's own Debian source for apt.
debian_source() {
	apt-get indextargets --format "\$($1)" 'Label: Debian' | sort | head -n 1
}

unpack_root() {
	suite=${DEBIAN_SUITE:-$(debian_source CODENAME)}
	mirror=${DEBIAN_MIRROR:-$(debian_source REPO_URI)}
	if [ -z "$suite" ] || [ -z "$mirror" ]; then
		echo "apt knows no Debian source: run apt-get update, or set DEBIAN_SUITE and DEBIAN_MIRROR." >&2
		exit 1
	fi
	# shellcheck disable=SC2016 # mmdebstrap expands $1.
	mmdebstrap --mode=root --variant=extract --architectures=arm64 \
		--setup-hook='for d in bin sbin lib; do mkdir -p "$1/usr/$d"; ln -s "usr/$d" "$1/$d"; done' \
		--include=base-files,base-passwd,busybox-static,coreutils,dash,diffutils,dpkg,grep,libc-bin,sed,tar,util-linux \
		--include=dbus,kmod,systemd,systemd-sysv,udev,linux-image-arm64 \
		"$suite" "$root" "deb $mirror $suite main"
}

finish_root() {
	cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
	cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
	cp "$root/usr/share/libc-bin/nsswitch.conf" "$root/etc/"
	systemd-sysusers --root="$root"
	ln -sfn ../run "$root/var/run"
	echo gateway >"$root/etc/hostname"
	# Empty rather than absent, or systemd would enable every unit that it finds.
	: >"$root/etc/machine-id"
	rm -rf "$root/usr/share/doc" "$root/usr/share/locale" "$root/var/cache/apt" "$root/var/lib/apt"
}

# make_initrd moves the kernel out of the root, with the drivers for QEMU's
# virt machine and a script that loads them and mounts the disk.
make_initrd() {
	release=$(ls "$root/usr/lib/modules")
	mv "$root/boot/vmlinuz-$release" "$dir/vmlinuz"
	depmod -b "$root" "$release"
	stage=$dir/initrd.d
	mkdir -p "$stage/bin" "$stage/dev" "$stage/root" "$stage/modules"
	cp "$root/usr/bin/busybox" "$stage/bin/"
	modprobe -d "$root" -S "$release" --show-depends -a virtio_pci virtio_blk virtio_net crc32c_generic ext4 |
		awk '$1 == "insmod" && !seen[$2]++ { printf "%02d %s\n", ++n, $2 }' |
		while read -r order module; do
			cp "$module" "$stage/modules/$order-${module##*/}"
		done
	rm -rf "$root/usr/lib/modules"
	cat >"$stage/init" <<-'SCRIPT'
		#!/bin/busybox sh
		busybox mount -t devtmpfs dev /dev
		for module in /modules/*; do busybox insmod "$module"; done
		until [ -b /dev/vda1 ]; do busybox sleep 0.1; done
		busybox mount -t ext4 -o ro /dev/vda1 /root
		exec busybox switch_root /root /sbin/init
	SCRIPT
	chmod +x "$stage/init"
	(cd "$stage" && find . | cpio --quiet -o -H newc) >"$dir/initrd"
	rm -rf "$stage"
}

rm -rf "$root" "$dir/initrd.d"
mkdir -p "$dir"
unpack_root
finish_root
make_initrd
tar -C "$root" --numeric-owner -cf "$dir/root.tar.tmp" .
rm -rf "$root"
mv "$dir/root.tar.tmp" "$dir/root.tar"
