#!/bin/sh
# Installs BINARY, the man page and the completions under PREFIX. NATIVE is a
# limpet that runs on this machine, to print the completions.
set -eu
[ $# -eq 3 ] || {
	echo "usage: install-files.sh PREFIX BINARY NATIVE" >&2
	exit 2
}
prefix=$1 binary=$2 native=$3
umask 022

# put writes standard input to a path under the prefix. It goes by way of a
# rename, so that a running limpet can be replaced.
put() {
	mkdir -p "$prefix/${2%/*}"
	rm -f "$prefix/$2.new"
	cat >"$prefix/$2.new"
	chmod "$1" "$prefix/$2.new"
	mv -f "$prefix/$2.new" "$prefix/$2"
}

put_completion() {
	script=$("$native" completion "$1")
	printf '%s\n' "$script" | put 644 "$2"
}

put 755 bin/limpet <"$binary"
gzip -9n <"$(dirname "$0")/limpet.1" | put 644 share/man/man1/limpet.1.gz
put_completion bash share/bash-completion/completions/limpet
put_completion fish share/fish/vendor_completions.d/limpet.fish
# Debian's zsh looks in one place under /usr, and in another under /usr/local.
case $prefix in
*/usr) put_completion zsh share/zsh/vendor-completions/_limpet ;;
*) put_completion zsh share/zsh/site-functions/_limpet ;;
esac
