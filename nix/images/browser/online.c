// Preloaded into Chromium, which asks the kernel for the network's interfaces, finds only loopback, and tells pages
// that they are offline. Many then stop fetching, though granted hosts work. When it cannot ask, it assumes that it is
// online.
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/netlink.h>

int socket(int domain, int type, int protocol) {
	if (domain == AF_NETLINK && protocol == NETLINK_ROUTE) {
		errno = EAFNOSUPPORT;
		return -1;
	}
	return syscall(SYS_socket, domain, type, protocol);
}
