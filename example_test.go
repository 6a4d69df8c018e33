package clusterreach_test

import (
	"fmt"

	"github.com/clusterreach/clusterreach"
)

func ExampleFindings_Sorted() {
	findings := clusterreach.Findings{
		{Severity: clusterreach.Note, Code: "pending", Message: "the Service has no NodePort yet"},
		{Severity: clusterreach.Error, Code: "refused", Message: "nothing listens", Fix: "start the server"},
	}
	fmt.Println(findings.HasError(), findings.Sorted()[0])
	// Output: true error: nothing listens; start the server
}
