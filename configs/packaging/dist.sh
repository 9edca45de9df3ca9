#!/bin/sh
# Packs bin/limpet-linux-ARCH, for each ARCH given, into dist. `make dist` runs
# it at the top of the checkout, with VERSION, MAINTAINER and NFPM set. The same
# commit and Go release give the same bytes.
set -eu
umask 022
packaging=configs/packaging
dist=$PWD/dist
binary_bytes_max=$((14 * 1024 * 1024))

SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || echo 946684800)}
export SOURCE_DATE_EPOCH LC_ALL=C

# deb_version orders as the commits do: v1.2.0-rc1, v1.2.0, v1.2.0-3-gabc1234.
# Before the first tag, git has only a hash to offer.
deb_version() {
	case $VERSION in
	v[0-9]*.* | [0-9]*.*) echo "${VERSION#v}" ;;
	*) echo "0.0.0~git$(date -u -d "@$SOURCE_DATE_EPOCH" +%Y%m%d%H%M%S).$VERSION" ;;
	esac | sed -E 's/-([0-9]+)-g/+\1.g/; s/-dirty$/+dirty/; s/-/~/g'
}

# copy_manual takes along all that the pages link to, in the checkout's layout.
copy_manual() {
	mkdir -p "$1"
	for page in README.md docs/*.md; do
		[ -e "$page" ] || continue
		grep -oE '\]\([^):#]+[)#]' "$page" | sed -E "s|^..(.*).$|$(dirname "$page")/\\1|"
		echo "$page"
	done | xargs realpath -m --relative-to=. docs configs/examples configs/limpet.toml | sort -u >"$stage/linked"
	while IFS= read -r file; do [ ! -e "$file" ] || cp -R --parents "$file" "$1/"; done <"$stage/linked"
}

# normalise undoes whatever the umask and the clock were at checkout.
normalise() {
	chmod -R u=rwX,go=rX,a-s "$1"
	find "$1" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
}

pack_binary() {
	bytes=$(wc -c <"bin/limpet-linux-$1")
	if [ "$bytes" -ge $binary_bytes_max ]; then
		echo "bin/limpet-linux-$1 has $bytes bytes; it must stay under $binary_bytes_max." >&2
		exit 1
	fi
	install -m 755 "bin/limpet-linux-$1" "$dist/"
}

pack_tarball() {
	name=limpet-$VERSION-linux-$1
	copy_manual "$stage/$name"
	cp "bin/limpet-linux-$1" "$stage/$name/limpet"
	mkdir -p "$stage/$name/$packaging"
	for file in limpet.1 limpet.service busybox.init openwrt.init; do
		cp "$packaging/$file" "$stage/$name/$packaging/"
	done
	normalise "$stage/$name"
	tar -C "$stage" --format=ustar --sort=name --owner=0 --group=0 --numeric-owner -cf "$dist/$name.tar" "$name"
	gzip -n "$dist/$name.tar"
}

pack_deb() {
	tree=$stage/$2
	"$packaging/install-files.sh" "$tree/usr" "bin/limpet-linux-$1" bin/limpet
	install -D -m 644 -t "$tree/usr/lib/systemd/system" "$packaging/limpet.service"
	install -D -m 644 -t "$tree/usr/share/limpet" configs/limpet.toml
	copy_manual "$tree/usr/share/doc/limpet"
	(cd $packaging && cp nfpm.yaml postinst prerm postrm "$tree/")
	normalise "$tree"
	(cd "$tree" && DEB_ARCH=$2 DEB_MAINTAINER=$MAINTAINER DEB_VERSION=$(deb_version) "$NFPM" package --packager deb --target "$dist/" >/dev/null)
}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -rf "$dist"
mkdir "$dist"
for arch; do
	pack_binary "$arch"
	pack_tarball "$arch"
	case $arch in
	armv6) pack_deb armv6 armhf ;; # Raspberry Pi OS says armhf on the Pi Zero too.
	armv7) ;;
	*) pack_deb "$arch" "$arch" ;;
	esac
done
cd "$dist"
sha256sum limpet* | tee SHA256SUMS
