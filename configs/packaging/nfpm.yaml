# The Debian package. dist.sh sets the variables, and runs nfpm in a directory
# where it has laid the files out under usr.
name: limpet
arch: ${DEB_ARCH}
version: ${DEB_VERSION}
version_schema: none
section: net
priority: optional
maintainer: ${DEB_MAINTAINER}
description: |-
  MQTT broker, cloud bridge and serial port reader for small gateways
  Limpet keeps every message that it has acknowledged through power cuts and
  outages of the uplink, in little memory and with few writes to the SD card.
depends:
  - passwd
recommends:
  - ca-certificates
contents:
  - src: usr
    dst: /usr
    type: tree
scripts:
  postinstall: postinst
  preremove: prerm
  postremove: postrm
deb:
  compression: gzip # which every dpkg reads, and a Pi Zero quickly
