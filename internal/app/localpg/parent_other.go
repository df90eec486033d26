//go:build !linux

package localpg

import "syscall"

// stopWithParent does nothing: only Linux signals a child when its parent is killed.
func stopWithParent(*syscall.SysProcAttr) {}
