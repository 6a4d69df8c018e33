// Package clusterreach holds [Finding], the one type that the packages of this
// module share. The work is done by those packages, one question each:
//
//   - proxy: what must NO_PROXY hold so that cluster traffic bypasses the
//     proxy, for every client?
//   - probe: does this URL answer, and if not, exactly why?
//   - resolve: which address of this cluster works from here?
//   - healthz: is the control plane healthy, wherever its parts run?
//
// These four take plain values and import no k8s.io code. Package kube gathers
// their facts from a cluster with client-go, and package doctor asks all four
// questions in one call.
package clusterreach
