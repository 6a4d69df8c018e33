package main

func Example() {
	main()
	// Output:
	// the wait: plaintext-server
	// the port is held by a Kubernetes API without TLS, such as kubectl proxy
	// on another port: ready
}
