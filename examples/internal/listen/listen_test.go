package listen

import (
	"net"
	"testing"
)

func TestBeyondLoopbackNeedsAToken(t *testing.T) {
	for _, ip := range []net.IP{nil, net.IPv4zero, net.IPv6unspecified} {
		if guard(ip, "") == nil || guard(ip, "secret") != nil {
			t.Errorf("%v: got %v without a token, and %v with one", ip, guard(ip, ""), guard(ip, "secret"))
		}
	}
	if err := guard(net.IPv6loopback, ""); err != nil {
		t.Error(err)
	}
}
