//go:build !linux

package node

import (
	"errors"
	"syscall"
)

// Only Linux has namespaces, so Start skips the test before it needs these.

func inNewNamespaces() *syscall.SysProcAttr { return nil }

func inNewSession() *syscall.SysProcAttr { return nil }

func runInit(_, _ string) error { return errors.ErrUnsupported }
