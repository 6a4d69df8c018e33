package main

func Example() {
	main()
	// Output:
	// without etcd: unhealthy; the server's log says why; if it is starting, wait
	// with etcd: ready
}
