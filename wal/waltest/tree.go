package waltest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// node is a file or directory, under whatever name, and what is durable of it.
type node struct {
	// file keeps a removed file readable, and its inode number from being reused.
	file    *os.File
	isDir   bool
	data    []byte
	entries map[string]*node
}

// above reports whether dir is one of the tree's ancestors.
func (d *Disk) above(dir string) bool {
	dir, err := filepath.Abs(dir)
	return err == nil && dir != d.path && strings.HasPrefix(d.path, strings.TrimSuffix(dir, "/")+"/")
}

func (d *Disk) syncAll(n *node, path string) (err error) {
	if !n.isDir {
		n.data, err = n.read(nil)
		return err
	}
	if n.entries, err = d.list(path); err != nil {
		return err
	}
	for name, child := range n.entries {
		if err := d.syncAll(child, filepath.Join(path, name)); err != nil {
			return err
		}
	}
	return nil
}

func (d *Disk) syncFile(f *os.File) error {
	stat, err := fstat(f)
	if err != nil {
		return err
	}
	if d.nodes[stat.Ino] == nil {
		if _, err := d.lookUp(f.Name()); err != nil {
			return err
		}
	}
	n := d.nodes[stat.Ino]
	if n == nil {
		return errors.New("the file lost its name before its first sync, so it cannot be followed")
	}
	n.data, err = n.read(n.data)
	return err
}

func (d *Disk) syncDir(path string) error {
	n, err := d.lookUp(path)
	if err != nil {
		return err
	}
	entries, err := d.list(path)
	if err != nil {
		return err
	}
	n.entries = entries
	d.forgetRemoved()
	return nil
}

// forgetRemoved drops the nodes that no power cut could bring back.
func (d *Disk) forgetRemoved() {
	named := map[*node]bool{}
	for _, n := range d.nodes {
		for _, child := range n.entries {
			named[child] = true
		}
	}
	for inode, n := range d.nodes {
		if !named[n] && n.removed() {
			_ = n.file.Close()
			delete(d.nodes, inode)
		}
	}
}

// list returns the files and directories that are in a directory now.
func (d *Disk) list(path string) (map[string]*node, error) {
	found, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	entries := make(map[string]*node, len(found))
	for _, entry := range found {
		if !entry.IsDir() && !entry.Type().IsRegular() {
			continue
		}
		n, err := d.lookUp(filepath.Join(path, entry.Name()))
		if err == nil {
			entries[entry.Name()] = n
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return entries, nil
}

// lookUp returns the node at path. Nothing is durable of one not seen before.
func (d *Disk) lookUp(path string) (*node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	stat, err := fstat(file)
	if n := d.nodes[stat.Ino]; err != nil || n != nil {
		return n, errors.Join(err, file.Close())
	}
	d.nodes[stat.Ino] = &node{file: file, isDir: stat.Mode&syscall.S_IFMT == syscall.S_IFDIR}
	return d.nodes[stat.Ino], nil
}

func fstat(f *os.File) (stat syscall.Stat_t, err error) {
	err = syscall.Fstat(int(f.Fd()), &stat)
	return stat, err
}

func (n *node) removed() bool {
	stat, err := fstat(n.file)
	return err == nil && stat.Nlink == 0
}

// read returns what the file holds now, in buf if that is large enough.
func (n *node) read(buf []byte) ([]byte, error) {
	info, err := n.file.Stat()
	if err != nil {
		return nil, err
	}
	size := int(info.Size())
	buf = slices.Grow(buf[:0], size)[:size]
	size, err = n.file.ReadAt(buf, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buf[:size], err
}
