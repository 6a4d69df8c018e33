package main

func Example() {
	main()
	// Output:
	// the wait: plaintext-server
	// the port is held by an HTTP server
	// on another port: ready
}
