// Command freeports prints three free loopback addresses for demo.sh, since
// bash cannot ask the system for a free port.
package main

import (
	"fmt"
	"log"
	"net"
)

func main() {
	// The listeners stay open until the program ends, so the ports differ.
	var listeners [3]net.Listener
	for i := range listeners {
		var err error
		if listeners[i], err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(listeners[0].Addr(), listeners[1].Addr(), listeners[2].Addr())
}
