package serve

import (
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestAnAddressOfAnotherMachineIsCalledThat(t *testing.T) {
	address := &net.TCPAddr{IP: net.IPv4(192, 168, 1, 10), Port: 5000}
	for cause, want := range map[syscall.Errno]string{
		syscall.EADDRNOTAVAIL: "does not have the address 192.168.1.10; give --listen one of its own, or :5000",
		syscall.EADDRINUSE:    "choose another address",
	} {
		err := listenError(address, &net.OpError{Op: "listen", Err: os.NewSyscallError("bind", cause)})
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v", cause, err)
		}
	}
}
