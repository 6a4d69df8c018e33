// Package resolve finds the address of a cluster that works from a given place.
//
// An address is only right from somewhere, so every answer is for a [Vantage].
// [NewPlan] ranks the candidates that some [Facts] allow, and does no I/O; a
// plan has the names for a certificate before the server exists. A [Verifier]
// then finds the best candidate at which the right server answers. An open port
// proves nothing, since every VirtualBox guest is 10.0.2.15: the server must
// show a certificate from the expected CA.
//
// Package kube gathers the facts from a live cluster.
package resolve
