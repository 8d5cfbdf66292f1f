package testkit

import "syscall"

// dieWithParent covers a test binary that times out or is killed, which runs no cleanups.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
